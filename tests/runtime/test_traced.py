"""How `benchmarks.traced` reads a trace. The lines are text: nothing is contacted."""

from benchmarks.traced import destinations

V4 = '{{sa_family=AF_INET, sin_port=htons({}), sin_addr=inet_addr("{}")}}'
V6 = '{{sa_family=AF_INET6, sin6_port=htons({}), inet_pton(AF_INET6, "{}", &sin6_addr)}}'


def test_only_loopback_and_unix_sockets_are_local():
    local, outside = destinations(
        [
            f"7 connect(3, {V4.format(4200, '127.0.0.1')}, 16) = 0",
            f"7 connect(3, {V6.format(80, '::ffff:127.0.0.1')}, 28 <unfinished ...>",
            f"7 connect(3, {V6.format(80, '::1')}, 28) = 0",
            '7 connect(3, {sa_family=AF_UNIX, sun_path="/tmp/socket"}, 110) = 0',
            '7 sendto(3, ""..., 90, 0, NULL, 0) = 90',
            f"8 connect(3, {V4.format(443, '192.0.2.1')}, 16) = -1 ENETUNREACH (Network is unreachable)",
            f"8 sendmsg(3, {{msg_name={V6.format(9, '2001:db8::1')}, msg_namelen=28}}, 0) = 1",
            f'8 sendto(3, ""..., 30, 0, {V4.format(53, "127.0.0.53")}, 16) = 30',
            "8 connect(3, {sa_family=AF_VSOCK, svm_cid=2}, 16) = 0",
        ]
    )
    assert local == {"loopback": 3, "AF_UNIX": 1}
    assert [*outside] == [
        "192.0.2.1 port 443",
        "2001:db8::1 port 9",
        "127.0.0.53 port 53",
        "AF_VSOCK, svm_cid=2",
    ]
