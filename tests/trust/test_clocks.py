"""The log's clock against a witness's."""

import pytest

from ledger.times import SECOND
from support.copies import said


@pytest.mark.parametrize(
    ("seconds", "message"),
    [
        (-61, "entry 7 is dated 0:01:01 after w cosigned it"),
        (-60, None),
        (60, None),
        (61, "entry 8 is dated 0:01:01 before w made the cosignature"),
    ],
)
def test_a_cosignature_over_a_minute_from_the_logs_clock_needs_attention(desk, clock, add_witness, seconds, message):
    clock.set(100)
    witness = add_witness(desk.start_study())

    def by_its_own_clock(request):
        clock.instant += seconds * SECOND
        answer = witness.honest(request)
        clock.instant -= seconds * SECOND
        return answer

    witness.behave(by_its_own_clock)
    desk.run("model", "register", "m")
    for command in [("verify",), ("score", "trial")]:
        notes = said(desk.run(*command, code=4 if message else 0))
        assert message in notes if message else "ATTENTION" not in notes
