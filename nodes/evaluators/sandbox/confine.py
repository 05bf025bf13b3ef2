"""A script that confines its own process with Landlock or Seatbelt, and then runs a command.

Its arguments are the policy, as JSON, and the command. Any error ends it before the command runs.
"""

import ctypes
import errno
import json
import os
import socket
import sys
from pathlib import Path

DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")
# These are newer than many a libseccomp. They have the same number on every architecture.
FCHMODAT2, SETXATTRAT, REMOVEXATTRAT, FILE_SETATTR = 452, 463, 466, 469
CHANGE_METADATA = (
    *("chmod", "fchmod", "fchmodat", FCHMODAT2, "chown", "fchown", "lchown", "fchownat"),
    *("utime", "utimes", "futimesat", "utimensat", FILE_SETATTR),
    *("setxattr", "lsetxattr", "fsetxattr", SETXATTRAT),
    *("removexattr", "lremovexattr", "fremovexattr", REMOVEXATTRAT),
)
OPEN_SOCKETS = ("socket", "io_uring_setup")
LEAVE_THE_GROUP = ("setsid", "setpgid")
SEND_SIGNALS = (
    *("kill", "tkill", "tgkill"),
    *("rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_send_signal"),
)
CAPABILITIES_VERSION_3 = 0x20080522


def main() -> None:
    policy, command = json.loads(sys.argv[1]), sys.argv[2:]
    sys.path += policy["imports"]  # an isolated Python misses what `pip install --user` installed
    import nono_py

    allowed = nono_py.CapabilitySet()
    for paths, mode in (
        (policy["readable"], nono_py.AccessMode.READ),
        ([policy["folder"], *DEVICES], nono_py.AccessMode.READ_WRITE),
    ):
        for path in (path for path in paths if Path(path).exists()):
            (allowed.allow_path if Path(path).is_dir() else allowed.allow_file)(path, mode)
    allowed.block_network()
    if sys.platform == "linux":
        filter_system_calls(signals_are_scoped=nono_py.detect_abi().has_scoping)
        drop_capabilities()
    nono_py.apply(allowed)
    os.execv(command[0], command)


def filter_system_calls(*, signals_are_scoped: bool) -> None:
    """Block what Landlock allows: UDP, Unix sockets such as Docker's, and changes of metadata."""
    import pyseccomp as seccomp

    rules, refuse = seccomp.SyscallFilter(seccomp.ALLOW), seccomp.ERRNO(errno.EPERM)
    for call in (*OPEN_SOCKETS, *(() if signals_are_scoped else SEND_SIGNALS)):
        rules.add_rule(refuse, call)
    # asyncio needs a pair of stream sockets. One of a datagram pair can send to any address.
    datagram = seccomp.Arg(1, seccomp.MASKED_EQ, socket.SOCK_DGRAM, socket.SOCK_DGRAM)
    rules.add_rule(refuse, "socketpair", datagram)
    # These report success and do nothing, so that `shutil.copy` and `subprocess` still work.
    for ignored in (*CHANGE_METADATA, *LEAVE_THE_GROUP):
        rules.add_rule(seccomp.ERRNO(0), ignored)
    rules.load()


def drop_capabilities() -> None:
    """A container's user is often root. The filter has set no_new_privs, so `exec` regains none."""
    header, none = (ctypes.c_uint32 * 2)(CAPABILITIES_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    if ctypes.CDLL(None, use_errno=True).capset(header, none):
        raise OSError(ctypes.get_errno(), "Cannot drop capabilities")


if __name__ == "__main__":
    main()
