"""A real Jupyter kernel of this Python. It talks over Unix sockets, so it opens no port to its client."""

import os
import tempfile

from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook


def outputs_of(*cells, **environment):
    """Run the cells in a fresh kernel, in the working folder, and give each cell's list of outputs.

    An output is a dict as in a notebook's file: a `stream` has a `name` and a `text`, and a shown value has
    its `data` by MIME type. A cell that raises fails the test, with the kernel's traceback.
    """
    notebook = new_notebook(cells=[new_code_cell(cell) for cell in cells])
    # Not under pytest's folder, as a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="kernel-") as folder:
        kernel = AsyncKernelManager(
            transport="ipc",
            ip=f"{folder}/socket",
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),  # which leaves only ipykernel's own
        )
        client = NotebookClient(notebook, km=kernel, timeout=240)
        client.execute(env=os.environ | {"IPYTHONDIR": folder} | environment, cleanup_kc=True)
    return [cell.outputs for cell in notebook.cells]
