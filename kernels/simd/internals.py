"""Every name of Numba's that we rely on and that Numba may change in any release.

The rest of `simd/` imports them from here, and nothing outside `simd/` uses them. They hold us to one release
of Numba. `tests/kernels/test_numba_internals.py` reads this file as text and checks each name by itself, so
it says which ones a new release broke even if this module cannot be imported.
"""

from numba.core import cgutils, config
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary, get_host_cpu_features
from numba.core.compiler import Compiler, CompileResult
from numba.core.imputils import lower_constant
from numba.core.serialize import dumps
from numba.core.typing.templates import AttributeTemplate
from numba.np.arrayobj import populate_array

__all__ = [
    "AttributeTemplate",
    "CompileResult",
    "Compiler",
    "JITCodeLibrary",
    "NullCache",
    "cgutils",
    "config",
    "dumps",
    "get_host_cpu_features",
    "lower_constant",
    "populate_array",
]

# For each of Numba's modules and classes, the attributes that we read, set, call or override. Setting or
# overriding one that is gone raises no error, so only the test shows it.
ATTRIBUTES = {
    # compiling.py optimizes each kernel once, and its pieces not at all.
    "numba.core.compiler.Compiler": "compile_extra state.library state.targetctx",
    "numba.core.codegen.JITCodeLibrary": """
        _codegen _final_module _finalize_final_module _finalized _optimize_final_module _optimize_functions
        add_ir_module enable_object_caching get_pointer_to_function""",
    "numba.core.codegen.JITCPUCodegen": "_data_layout _module_pass_manager magic_tuple",
    "numba.core.cpu.CPUTargetOptions": "_nrt no_cfunc_wrapper no_cpython_wrapper",
    "numba.core.registry.CPUDispatcher": "_cache compile get_call_template overloads",
    # cache.py stores compiled kernels, and structs.py calls them by their addresses.
    "numba.core.caching.NullCache": "load_overload save_overload",
    "numba.core.compiler.CompileResult": "_rebuild _reduce codegen fndesc library signature",
    "numba.core.funcdesc.FunctionDescriptor": "llvm_func_name",
    "numba.core.callconv.CPUCallConv": "call_function get_function_type return_status_propagate",
    "numba.core.callconv.Status": "is_error",
    # struct_types.py, structs.py and programs.py type and unbox our own values.
    "numba.core.pythonapi.PythonAPI": "decref long_as_ulonglong object_getattr_string",
    "numba.core.typing.templates.AttributeTemplate": "generic_resolve",
    "numba.core.typing.context.Context": "resolve_value_type",
    "numba.core.types.Function": "get_call_type",
    "numba.core.types.StarArgTuple": "from_types",
    "numba.core.types": "BaseTuple StarArgTuple VarArg unliteral",
    # All the intrinsics emit their code with these. The CPUContext is the `context` that each is given.
    "numba.core.cpu.CPUContext": """
        call_conv cast codegen get_constant get_dummy_value get_executable get_function get_value_type
        insert_const_bytes make_array make_tuple subtarget typing_context""",
    "numba.core.cgutils": """
        alloca_once_value do_boundscheck false_bit for_range for_range_slice get_or_insert_function
        if_unlikely int32_t intp_t pack_array true_bit unpack_tuple voidptr_t""",
    "numba.core.cgutils.ValueStructProxy": "_getvalue",
    "numba.core.config": "BOUNDSCHECK CPU_FEATURES",
}
