"""Two servers of the tests are never given the same port."""

from contextlib import ExitStack

from testbed.ports import lasting_ports, reserve


def test_a_port_on_which_nobody_listens_yet_is_not_given_out_again(cleanup):
    with ExitStack() as first:
        ports = lasting_ports(first, 2)
        assert reserve(cleanup, range(ports[1], ports[1] + 2)) is None
    assert reserve(cleanup, ports) == ports
