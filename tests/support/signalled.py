"""A program that gets a signal at a known moment of its start."""

# It runs a module as `python -m` does, and signals itself when another module is first looked for.
# Its first argument is "PROGRAM MODULE SIGNAL ...", with the signals as numbers.
SIGNALLED = """
import runpy, signal, sys, traceback

program, module, *numbers = sys.argv.pop(1).split()

class Importer:
    def find_spec(self, name, *_):
        if name == module:
            try:
                for number in numbers:
                    signal.raise_signal(int(number))
            except BaseException:
                if len(numbers) > 1:
                    raise
                traceback.print_exc()  # as an extension module does when its own import of NumPy fails
                raise ImportError(name) from None

sys.meta_path.insert(0, Importer())
runpy.run_module(program, run_name="__main__")
"""
