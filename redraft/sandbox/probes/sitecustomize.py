"""Loaded by each Python process of a command: reports test results, and exits caused by the draft.

It runs in the workspace's interpreter (3.7 or later), and imports nothing that a draft could shadow.
`redraft.sandbox.probe` sets its environment variables and parses its events.
"""

from __future__ import annotations

import os
import sys

import redraft_assertions  # type: ignore[import-not-found]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator, Iterator
    from types import CodeType, FrameType, ModuleType
    from typing import Any

PROBE_DIRECTORY = os.path.dirname(__file__)
DRAFT_PATHS = os.environ.get("REDRAFT_PROBE_DRAFTS", "").split("\n")
STUB_MODE = os.environ.get("REDRAFT_PROBE_STUB")
PARENT_KIND = os.environ.get("REDRAFT_PROBE_PARENT")
EVENTS_PATH = os.environ.get("REDRAFT_PROBE_EVENTS", os.devnull)
LIBRARY_PATHS = tuple(f"{prefix}/{name}" for prefix in (sys.prefix, sys.base_prefix) for name in ("lib", "bin"))
PROCESS_ID = os.getpid()
# Tests may mock `open` and `os`.
open_descriptor, write_descriptor, close_descriptor, open_file = os.open, os.write, os.close, open
is_reporting = PARENT_KIND != "runner"  # What a test starts is the test's own concern.
is_pytest_running = False
replaced_frames: list[FrameType] = []  # The main script's own frame, while its instrumented copy runs.


def emit_event(*fields: str) -> None:
    if is_reporting:
        record = "\x1f".join(field.replace("\x1e", "").replace("\x1f", "") for field in fields) + "\x1e"
        descriptor = open_descriptor(EVENTS_PATH, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        write_descriptor(descriptor, record.encode(errors="replace"))
        close_descriptor(descriptor)


def read_text(path: str) -> str:
    try:
        with open_file(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


SELECTED_IDS = read_text(f"{PROBE_DIRECTORY}/selected").split("\x1e")
DRAFT_SOURCES = [source for source in map(read_text, DRAFT_PATHS) if source.strip()]


def is_selected(test_id: str) -> bool:
    return not STUB_MODE or any(test_id.startswith(other) or other.startswith(test_id) for other in SELECTED_IDS)


def contains_code(outer: CodeType, inner: CodeType) -> bool:
    return outer == inner or any(contains_code(item, inner) for item in outer.co_consts if type(item) is type(outer))


def is_draft_code(code: CodeType, line_number: int) -> bool:
    """Also recognizes a draft that was copied, concatenated with its checks, or passed to `exec`."""
    if code.co_filename.startswith(LIBRARY_PATHS):
        return False
    if os.path.realpath(code.co_filename) in DRAFT_PATHS:
        return True
    for source in DRAFT_SOURCES:
        before, found, _ = read_text(code.co_filename).partition(source)
        if found and 0 < line_number - before.count("\n") <= source.count("\n"):
            return True
        try:
            if code.co_filename == "<string>" and contains_code(compile(source, "", "exec", dont_inherit=True), code):
                return True
        except (SyntaxError, ValueError):
            pass
    return False


def list_traceback_frames(traceback: Any) -> list[tuple[FrameType, int]]:
    frames = []
    while traceback:
        frames.append((traceback.tb_frame, traceback.tb_lineno))
        traceback = traceback.tb_next
    return frames


def list_stack_frames(frame: FrameType | None) -> list[tuple[FrameType, int]]:
    frames: list[tuple[FrameType, int]] = []
    while frame:
        frames.insert(0, (frame, frame.f_lineno))
        frame = frame.f_back
    return frames


def is_raised_by_draft(error: BaseException | None) -> bool:
    """Whether `error`, or the exception that it was raised to handle, passed through the draft."""
    return error is not None and (
        any(is_draft_code(frame.f_code, line) for frame, line in list_traceback_frames(error.__traceback__))
        or is_raised_by_draft(error.__context__)
    )


def is_check_code(code: CodeType) -> bool:
    path = code.co_filename
    is_launcher = path.startswith((*LIBRARY_PATHS, "<frozen", PROBE_DIRECTORY)) or path.endswith("/__main__.py")
    return not is_launcher and os.path.realpath(path) not in DRAFT_PATHS and read_text(path) not in DRAFT_SOURCES


def report_exit(frames: list[tuple[FrameType, int]]) -> None:
    """Reports an exit from the draft unless the draft is the program. `frames` starts with the outermost."""
    frames = [(frame, line) for frame, line in frames if frame not in replaced_frames]
    indexes = [index for index, (frame, line) in enumerate(frames) if is_draft_code(frame.f_code, line)]
    if not indexes or os.getpid() != PROCESS_ID:  # A forked child ends with `os._exit`.
        return
    is_import = any(
        frames[index][0].f_code.co_name == "<module>" and frames[index][0].f_globals.get("__name__") != "__main__"
        for index in indexes
    )
    is_called_by_check = any(is_check_code(frame.f_code) for frame, _ in frames[: indexes[0] + 1])
    if is_import or (is_called_by_check and (not PARENT_KIND or is_pytest_running)):
        frame, line = frames[indexes[-1]]
        emit_event("exit", f"{frame.f_code.co_filename}:{line}")


def watch_exits() -> None:
    exit_process, main_thread_id = os._exit, next(iter(sys._current_frames()))
    last_traceback = None

    def exit_with_report(status: int) -> None:
        report_exit(list_stack_frames(sys._current_frames().get(main_thread_id)) + list_stack_frames(sys._getframe()))
        exit_process(status)

    def handle_unwind(code: CodeType, offset: int, error: BaseException) -> None:
        if isinstance(error, SystemExit) and sys._getframe(1).f_back is None:
            report_exit(list_traceback_frames(error.__traceback__))

    def trace_outermost_frame(frame: FrameType, event: str, argument: Any) -> Any:
        nonlocal last_traceback
        if event == "exception":
            last_traceback = argument[2] if issubclass(argument[0], SystemExit) else None
        elif event == "return" and frame.f_code.co_code[frame.f_lasti] != 83:  # RETURN_VALUE, until Python 3.12.
            report_exit(list_traceback_frames(last_traceback))
        return None if frame.f_back else trace_outermost_frame

    os._exit = exit_with_report  # type: ignore[assignment]
    if hasattr(sys, "monitoring"):
        tool_id = 4  # Not assigned to debuggers, coverage or profilers.
        sys.monitoring.use_tool_id(tool_id, "redraft")
        sys.monitoring.register_callback(tool_id, sys.monitoring.events.PY_UNWIND, handle_unwind)
        sys.monitoring.set_events(tool_id, sys.monitoring.events.PY_UNWIND)
    else:
        sys.settrace(trace_outermost_frame)


def read_check_source(filename: str) -> str:
    """Returns "" for a library or an imported draft, whose assertions are not instrumented."""
    if filename == "<string>":  # `python -c`, where `is_draft_code` recognizes a draft by its unchanged bytecode.
        source = sys.orig_argv[-len(sys.argv)] if hasattr(sys, "orig_argv") else ""
        return "" if any("assert" in draft and draft.strip() in source for draft in DRAFT_SOURCES) else source
    is_library = filename.startswith(LIBRARY_PATHS) or "-packages/" in filename
    source = read_text(filename) if not is_library and os.path.isfile(filename) else ""
    is_main_script = filename == getattr(sys.modules["__main__"], "__file__", None)
    return source if is_main_script or source not in DRAFT_SOURCES else ""


def run_instrumented_script(frame: FrameType, code: CodeType) -> None:
    """Runs `code` instead of the script in `frame`, and exits as the interpreter would after that script."""
    replaced_frames.append(frame)
    try:
        exec(code, frame.f_globals)
    except SystemExit as error:
        report_exit(list_traceback_frames(error.__traceback__))
        raise
    except Exception as error:
        traceback = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(traceback), traceback)
        raise SystemExit(1) from None
    raise SystemExit


def report_runner_start() -> None:
    os.environ["REDRAFT_PROBE_PARENT"] = "runner"
    emit_event("runner")


def report_test(test_id: str, name: str, status: str, message: str = "", error: BaseException | None = None) -> None:
    if status == "skipped" and is_raised_by_draft(error):
        status = "skipped_by_draft"
    frames = list_traceback_frames(error and error.__traceback__)
    line_number = next((line for frame, line in frames if is_check_code(frame.f_code)), 0)
    message = message if len(message) < 6000 else message[:3000] + message[-3000:]
    emit_event("test", test_id, name, status, message, str(line_number))


def report_pytest_result(report: Any, name: str, error: BaseException | None) -> None:
    is_xfail = hasattr(report, "wasxfail") or "[XPASS(strict)]" in report.longreprtext
    if report.skipped or (STUB_MODE and is_xfail):
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else getattr(report, "wasxfail", "")
        # The draft is expected to raise in a test that the project marks xfail.
        is_expected = is_xfail and type(error).__name__ != "XFailed"
        status = "skipped_by_draft" if os.path.realpath(report.fspath) in DRAFT_PATHS else "skipped"
        report_test(report.nodeid, name, status, reason, None if is_expected else error)
    elif report.failed:
        report_test(report.nodeid, name, "failed" if report.when == "call" else "error", report.longreprtext, error)
    elif report.when != "collect":
        report_test(report.nodeid, name, "passed" if report.when == "call" else "started")


def patch_pytest(module: Any) -> None:
    class Plugin:
        def pytest_sessionstart(self, session: Any) -> None:
            global is_reporting, is_pytest_running
            is_pytest_running = True
            is_reporting = is_reporting or hasattr(session.config, "workerinput")  # A pytest-xdist worker.
            if STUB_MODE:
                session.config.option.maxfail, session.config.option.continue_on_collection_errors = 0, True
            if not session.config.option.collectonly:
                report_runner_start()

        def pytest_collection_modifyitems(self, items: list[Any]) -> None:
            items[:] = [item for item in items if is_selected(item.nodeid)]

        @module.hookimpl(hookwrapper=True, tryfirst=True)  # type: ignore[untyped-decorator]
        def pytest_make_collect_report(self) -> Generator[None, Any, None]:
            outcome = yield
            if not outcome.excinfo:
                report_pytest_result(outcome.get_result(), outcome.get_result().nodeid, None)
            elif issubclass(outcome.excinfo[0], SystemExit):
                report_exit(list_traceback_frames(outcome.excinfo[1].__traceback__))

        @module.hookimpl(hookwrapper=True, tryfirst=True)  # type: ignore[untyped-decorator]
        def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
            outcome = yield
            report_pytest_result(outcome.get_result(), item.name, call.excinfo and call.excinfo.value)

        def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
            if excinfo.typename == "Exit":
                emit_event("exit", "pytest.exit")

    def get_config(*arguments: Any, **options: Any) -> Any:
        config = get_original_config(*arguments, **options)
        if not is_pytest_running:
            config.pluginmanager.register(Plugin())
        return config

    get_original_config, module.get_config = module.get_config, get_config


def observe_method(owner: type, name: str, observer: Any) -> None:
    original = getattr(owner, name)

    def call_method(self: Any, *arguments: Any) -> Any:
        if not is_pytest_running:
            observer(*arguments)
        return original(self, *arguments)

    setattr(owner, name, call_method)


def patch_unittest(module: Any) -> None:
    skip_errors: list[BaseException] = []  # `addSkip` receives only the reason.

    def record_skip(error: BaseException, *arguments: Any) -> None:
        Exception.__init__(error, *arguments)
        skip_errors[:] = [error]

    def get_id(test: Any) -> str:
        test_id: str = test.id().replace("unittest.loader.ModuleSkipped.", "")
        # The id of a skipped class is "setUpClass (module.Class)".
        return test_id.partition("(")[2][:-1] if isinstance(test, module.suite._ErrorHolder) else test_id

    def report_result(test: Any, status: str, message: str = "", error_info: Any = None) -> None:
        test_id = get_id(test)
        error = error_info[1] if error_info else skip_errors.pop() if status == "skipped" and skip_errors else None
        skip_errors.clear()
        if error_info:
            message = "".join(__import__("traceback").format_exception(*error_info))
            message += redraft_assertions.get_explanation(error)
        report_test(test_id, test_id.rpartition(".")[2], status, message, error)

    def run_test_if_selected(test: Any, *arguments: Any, **options: Any) -> Any:
        return run_test(test, *arguments, **options) if is_pytest_running or is_selected(get_id(test)) else None

    observers = {
        "startTestRun": report_runner_start,
        "startTest": lambda test: report_result(test, "started"),
        "stopTest": lambda test: report_result(test, "passed"),  # Every other result takes precedence.
        "addFailure": lambda test, info: report_result(test, "failed", "", info),
        "addError": lambda test, info: report_result(test, "failed", "", info),
        "addSubTest": lambda test, subtest, info: report_result(test, "failed", "", info) if info else None,
        "addSkip": lambda test, reason: report_result(test, "skipped", reason),
        "addExpectedFailure": lambda test, info: report_test(test.id(), test._testMethodName, "skipped"),
        "addUnexpectedSuccess": lambda test: report_result(test, "skipped" if STUB_MODE else "failed"),
    }
    module.SkipTest.__init__ = record_skip
    for name, observer in observers.items():
        observe_method(module.TestResult, name, observer)
    if STUB_MODE:
        run_test, module.TestCase.run = module.TestCase.run, run_test_if_selected


class Stub:
    """Has every attribute, and equals every value."""

    # The import system, `inspect` and the test runners act on these.
    PROTOCOL_NAMES = ("__all__", "__path__", "__wrapped__", "__signature__", "__bases__", "__test__", "load_tests")

    def __getattr__(self, name: str) -> Stub:
        if name.startswith(("pytest", "_pytest")) or name in Stub.PROTOCOL_NAMES:
            raise AttributeError(name)
        return self

    def __call__(self, *arguments: Any, **options: Any) -> Stub:
        return self

    def __eq__(self, other: object) -> bool:
        return True

    def __lt__(self, other: object) -> bool:
        return False

    def __iter__(self) -> Iterator[Stub]:
        return iter([self])

    def __dir__(self) -> list[str]:
        return [name for name in sys._getframe(1).f_code.co_consts if isinstance(name, str)]

    def __mro_entries__(self, bases: Any) -> tuple[()]:
        return ()

    __getitem__, __contains__, __ge__, __gt__, __le__ = __call__, __eq__, __eq__, __eq__, __lt__
    __hash__ = object.__hash__


def load_stub(module: ModuleType, load_module: Any) -> None:
    """Adds every missing attribute to the draft. In the mode `replace`, also replaces those that it defines."""
    stub = Stub()

    def get_missing_attribute(name: str) -> Stub:
        # `from package import submodule` imports the submodule only if the attribute is missing.
        paths = [f"{directory}/{name}" for directory in vars(module).get("__path__", ())]
        if STUB_MODE == "extend" and any(os.path.isdir(path) or os.path.isfile(f"{path}.py") for path in paths):
            raise AttributeError(name)
        return stub.__getattr__(name)

    try:
        load_module()
    except BaseException:  # Such as a skip or an ImportError, which the stub must not repeat.
        pass
    if STUB_MODE == "replace":
        vars(module).update({name: stub for name in vars(module) if not name.startswith("_")})
    vars(module).update(__getattr__=get_missing_attribute, __dir__=stub.__dir__)


def watch_imports() -> None:
    loader: Any = sys.modules["_frozen_importlib_external"].SourceFileLoader
    patches = {"unittest": patch_unittest, "_pytest.config": patch_pytest}

    class Finder:
        """Wraps only the loaders of these modules, so that other tracebacks contain no frame of the probe."""

        @staticmethod
        def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
            if name not in patches:
                return None
            spec = sys.modules["_frozen_importlib_external"].PathFinder.find_spec(name, path)
            if spec and spec.origin.endswith("__init__.py"):
                spec.loader.exec_module = lambda module: (execute(spec.loader, module), patches[name](module))
            return spec

    def execute_or_stub(self: Any, module: ModuleType) -> None:
        if os.path.realpath(self.path) in DRAFT_PATHS or read_text(self.path) in DRAFT_SOURCES:
            load_stub(module, lambda: execute(self, module))
        else:
            execute(self, module)

    execute = loader.exec_module
    sys.meta_path.insert(0, Finder)
    if STUB_MODE:
        loader.exec_module = execute_or_stub


if __name__ == "sitecustomize":
    os.environ.setdefault("REDRAFT_PROBE_PARENT", "script")
    watch_exits()
    watch_imports()
    if not (PARENT_KIND or STUB_MODE):  # A check may examine the output of a process that it starts.
        redraft_assertions.watch_assertions(read_check_source, run_instrumented_script)
    # Then load the `sitecustomize` of the project or the interpreter, which this one shadows.
    sys.path[:] = [path for path in sys.path if path != PROBE_DIRECTORY]
    probe_module = sys.modules["redraft_probe"] = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError as import_error:
        if import_error.name != __name__:
            raise
        sys.modules[__name__] = probe_module
