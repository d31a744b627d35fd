"""The macOS sandbox: a Seatbelt profile that denies whatever it does not list."""

from redraft.sandbox.job import Job, Launch

_SYSTEM = (
    "/bin /sbin /usr/bin /usr/sbin /usr/lib /usr/libexec /usr/share /System/Library /System/Cryptexes "
    "/System/Volumes/Preboot/Cryptexes /Library/Developer /Library/Frameworks /Library/Java /private/var/select "
    "/private/var/db/timezone /private/var/db/dyld"
)
_HOMEBREW = [f"{root}/{part}" for root in ("/opt/homebrew", "/usr/local") for part in ("bin", "lib", "opt", "Cellar")]
_PROFILE = """
(version 1)
(deny default)
(allow process-fork process-exec file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
    (sysctl-name "kern.hostname" "kern.version" "kern.argmax" "kern.maxfilesperproc" "kern.usrstack64"))
(allow ipc-posix-sem)
(allow file-read* (literal "/" "/dev/random" "/dev/urandom" "/dev/zero"))
(allow file-read* file-write* (literal "/dev/null") (subpath "/dev/fd") (subpath (param "JOB")))
"""
_ENTER = 'cd "$1" && ulimit -c 0 && ulimit -f "$2" && shift 2 && exec "$@"'


def launch(job: Job) -> Launch:
    scratch, temporary = job.staged.with_name("scratch"), job.staged.with_name("tmp")
    scratch.mkdir()
    temporary.mkdir()
    # Paths go in as parameters, so none can be read as part of the profile.
    readable = {f"READ{n}": path for n, path in enumerate([*_SYSTEM.split(), *_HOMEBREW, *job.interpreter.parts])}
    profile = _PROFILE + "".join(f'(allow file-read* (subpath (param "{name}")))\n' for name in readable)
    parameters = [
        word for name, path in {"JOB": job.staged.parent, **readable}.items() for word in ("-D", f"{name}={path}")
    ]
    enter = ["/bin/sh", "-c", _ENTER, "sh", str(scratch), str(job.limits.disk_mb * 1024)]
    argv = ["/usr/bin/sandbox-exec", "-p", profile, *parameters, *enter, *job.build_launcher(job.staged)]
    return Launch(argv, job.build_environment(scratch, temporary, job.probe_directory), scratch)
