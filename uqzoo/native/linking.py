"""Optimising compiled code once, in the function that needs machine code.

Left to itself, Numba optimises every function that a kernel reaches and makes machine code of it,
down to the helpers of `np.empty`. It then does both again in each caller, and each caller's caller.
"""

# ruff: noqa: SLF001

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import lookup_environment
from numba.core.registry import cpu_target

#: How the name of a kernel's machine code starts.
PREFIX = "_ZN5uqzoo6kernel"
#: A kernel of more instructions than this is called where it lies. LLVM would not inline it.
_SMALL = 200


class Library(JITCodeLibrary):
    """A function's code, which stays as Numba wrote it until its machine code is asked for."""

    _built = False

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True
        for library in self._linking_libraries:
            self._reload_init.update(library._reload_init)

    def get_pointer_to_function(self, name: str) -> int:
        if not (self._built or name in _defined(self._final_module)):
            return 0
        self.build()
        return int(super().get_pointer_to_function(name))

    def serialize_using_object_code(self) -> Any:
        self.build()
        return super().serialize_using_object_code()

    def rename(self, old: str, new: str) -> None:
        """Give a function, and any entry that it has for C, another name."""
        for function in self._final_module.functions:
            function.name = function.name.replace(old, new)

    def build(self) -> None:
        """Make the machine code."""
        with global_compiler_lock:
            if self._built:
                return
            module = self._final_module
            own = _defined(module)
            self._link_into(module)
            # Private copies: another's may order its sums differently, and a seed's draws would
            # then depend on what the process had loaded first.
            for function in module.functions:
                name = function.name
                if name.startswith("_ZN") and name not in own and not function.is_declaration:
                    function.linkage = "internal"
            self._optimize_final_module()
            self._shared_module = None
            self._finalize_final_module()
            for variable in module.global_variables:
                if (environment := lookup_environment(variable.name)) is not None:
                    self._codegen.set_env(variable.name, environment)

    def share(self, name: str, by_name: bool) -> None:
        """Settle what callers get: a copy of a small function, or else only its name."""
        blocks = self._final_module.get_function(name).blocks
        instructions = (each for block in blocks for each in block.instructions)
        if by_name and any(True for _ in islice(instructions, _SMALL, None)):
            self._shared_module = llvm.parse_assembly("")
        else:  # by way of bitcode, so that callers get just what the cache would give them
            self._shared_module = llvm.parse_bitcode(self._get_module_for_linking().as_bitcode())

    def _finalize_final_module(self) -> None:
        self._built = True  # as is code from the cache, which comes this way too
        super()._finalize_final_module()

    def _optimize_final_module(self) -> None:
        # Reference counts would keep loops from being vectorised, so they are pruned first.
        first, builder = llvm.create_new_module_pass_manager(), self._codegen._pass_builder()
        first.add_global_dead_code_eliminate_pass()
        first.add_sroa_pass()
        first.add_always_inliner_pass()
        first.add_instruction_combine_pass()
        first.add_simplify_cfg_pass()
        first.add_refprune_pass()
        first.run(self._final_module, builder)
        second, builder = self._codegen._module_pass_manager()
        second.run(self._final_module, builder)

    def _get_module_for_linking(self) -> Any:
        if self._shared_module is None:
            module = self._final_module.clone()
            if not self._built:
                self._link_into(module)
            for function in module.functions:
                if not function.is_declaration and function.linkage == llvm.Linkage.external:
                    function.linkage = "linkonce_odr"
            self._shared_module = module
        return self._shared_module

    def _link_into(self, module: Any) -> None:
        """Add all that this code calls. Callers go first, since LLVM leaves out what is unused."""
        for library in reversed(list(_callees(self, set()))[:-1]):
            if _is_waiting(library):
                part = library._final_module.clone()
                for function in part.functions:
                    if not function.is_declaration and function.linkage == llvm.Linkage.external:
                        function.linkage = "linkonce_odr"
                module.link_in(part)
            else:
                module.link_in(library._get_module_for_linking(), preserve=True)


def _is_waiting(library: Any) -> bool:
    return isinstance(library, Library) and not library._built


def _callees(library: Any, seen: set[Any]) -> Iterator[Any]:
    """A library, after each of those that it needs."""
    seen.add(library)
    if _is_waiting(library):
        for callee in library._linking_libraries:
            if callee not in seen:
                yield from _callees(callee, seen)
    yield library


def _defined(module: Any) -> set[str]:
    return {function.name for function in module.functions if not function.is_declaration}


def kernels_called(library: Any) -> list[str]:
    """The names of the kernels that must be loaded before this machine code."""
    functions = library._final_module.functions
    return [each.name for each in functions if each.is_declaration and each.name.startswith(PREFIX)]


@contextmanager
def deferring() -> Iterator[None]:
    """Put whatever Numba compiles during the block in a `Library`."""
    with global_compiler_lock:
        codegen = cpu_target.target_context.codegen()
        if "create_library" in vars(codegen):
            yield
            return
        set_env = codegen.set_env

        def set_env_if_built(name: str, environment: Any) -> None:
            if codegen._engine.get_global_value_address(name):
                set_env(name, environment)

        cpu_target.target_context.refresh()  # Numba's runtime is compiled in the usual way
        codegen.create_library = lambda name: Library(codegen, name)
        codegen.set_env = set_env_if_built
        # Compiling makes millions of objects, and each collection looks through all of PyMC's too.
        collecting = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            del codegen.create_library, codegen.set_env
            if collecting:
                gc.enable()
