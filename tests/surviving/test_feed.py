"""The installed feed and server as processes, on the real clock and with a real witness."""

from contextlib import contextmanager

from ledger.times import HOUR, now, show_hour
from support.exchanges import close_at
from support.feeding import logged
from support.mocks import Mock, response
from support.served import Process, Relay, eventually, start, visitor  # noqa: F401


def test_the_feed_is_killed_and_the_server_restarts_and_each_close_is_logged_once(desk, start, new_witness):  # noqa: F811
    desk.run("init")
    new_witness().serve(desk)
    servers, hours = [start(Process, desk)], range(now() // HOUR - 40, now() // HOUR + 1)
    relay, published = start(Relay, servers[0].url), []
    oracle = visitor(desk, relay.url)

    def table(request):
        rows = (f"{show_hour(hour)},{close_at(hour * 3600)}\n" for hour in published)
        return response(200, "".join(["closed_at,close\n", *rows]).encode())

    source = start(Mock, table)

    @contextmanager
    def feed(count):
        published[:] = hours[:count]
        with oracle.spawn("feed", "--series=btc", "--url", source.url) as process:
            try:
                yield process
            finally:
                process.kill()

    def at_the_write(act):
        def meddle(exchange):
            if exchange.path == "/v1/entries":
                relay.be_honest()
                act()
                exchange.status = 0  # it landed, and the feed never hears so

        relay.meddle = meddle

    def kill_the_server():
        relay.target = None
        servers[-1].process.kill()

    at_the_write(lambda: process.kill())
    with feed(10) as process:
        eventually(lambda: process.poll() is not None)
    assert len(logged(desk, "btc")) == 10

    source.answer = lambda request: process.kill() or table(request)
    with feed(20) as process:
        eventually(lambda: process.poll() is not None)
    assert len(logged(desk, "btc")) == 10

    source.answer = lambda request: kill_the_server() or table(request)
    with feed(len(hours)) as process:
        eventually(lambda: servers[-1].process.poll() is not None)
        source.answer = table
        servers.append(start(Process, desk))
        relay.target = servers[-1].url
        assert "Entry" in next(line for line in process.stdout if "31 closes" in line)
        process.terminate()
        process.communicate()
    assert logged(desk, "btc") == {hour * 3600: [close_at(hour * 3600)] for hour in hours}
    assert [each["kind"] for each in desk.json("log")][-4:] == ["outcomes", "anchor"] * 2
    desk.run("verify")
