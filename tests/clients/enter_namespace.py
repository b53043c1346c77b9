"""A script that `unshare` starts in a new network namespace: `enter_namespace.py FD PORT COMMAND...`.

It brings loopback up, hands a socket that listens on PORT to the test through FD, and becomes the command.
"""

import fcntl
import os
import socket
import struct
import sys

SIOCSIFFLAGS, IFF_UP = 0x8914, 1

if __name__ == "__main__":
    descriptor, port, *command = sys.argv[1:]
    with socket.socket(fileno=int(descriptor)) as test, socket.socket() as listener:
        fcntl.ioctl(listener, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        listener.bind(("127.0.0.1", int(port)))
        listener.listen()
        socket.send_fds(test, [b"."], [listener.fileno()])
    os.execvp(command[0], command)
