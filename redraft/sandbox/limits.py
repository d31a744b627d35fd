"""Resource limits of a command."""

from dataclasses import dataclass

MB = 1024 * 1024
MAX_WORKSPACE_BYTES = 200 * MB
MAX_WORKSPACE_FILES = 20_000
MAX_COLLECTED_BYTES = 4 * MB
MAX_EVENT_BYTES = 32 * MB
MAX_COMMAND_BYTES = 100_000
"""Linux refuses a single argument over 128 KiB."""


@dataclass(frozen=True)
class Limits:
    seconds: float = 60
    memory_mb: int = 2048
    """For all of the command's processes together."""
    processes: int = 128
    """Threads count too."""
    output_bytes: int = 200_000
    """Above this size, the middle of the output is dropped."""
    disk_mb: int = 256
    """What the command may add to the scratch directory, and again to /tmp. Also the size of any one file."""
