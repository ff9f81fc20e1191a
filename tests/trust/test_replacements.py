"""What any run of replacements and cosignatures can prove, whatever the operator logs or withholds."""

from array import array
from random import Random

from ledger.store.replay_state import ReplayState
from ledger.tlog.note import parse_witness_key
from ledger.tlog.policy import Quorum, majority_of
from ledger.trust.evidence import NEVER, Timeline
from support.forger import witness

KEYS = {name: parse_witness_key(witness(name)) for name in "abcde"}
SHARED, SIZE = 4, 10  # two histories share their first entries


def quorum(names):
    return Quorum(majority_of(len(names)), tuple(KEYS[name] for name in names))


def timeline(changes, anchors):
    """Each anchor is the size that it covers, and the time of each witness. They follow all other entries."""
    state = ReplayState(positions={"anchor": array("q", range(SIZE, SIZE + len(anchors)))})
    for place, (size, cosigned) in enumerate(anchors):
        state.anchored.append(size)
        for name, instant in cosigned.items():
            places, instants = state.cosigned.setdefault(KEYS[name].text, (array("q"), array("q")))
            places.append(place)
            instants.append(instant)
    return Timeline.across(state, quorum("abc"), changes)


def some_changes(random, positions):
    return [(at, quorum(random.sample("abcde", random.randint(1, 5)))) for at in positions if random.random() < 0.3]


def test_a_history_that_withholds_the_anchor_of_the_change_cannot_go_on_under_the_old_quorum():
    change, handover = [(3, quorum("abd"))], (4, {"b": 5, "c": 5})
    assert timeline(change, [handover, (6, {"a": 9, "d": 9})]).first_seen([3, 5]).tolist() == [5, 9]
    assert timeline(change, [(6, {"b": 9, "c": 9})]).first_seen([3, 5]).tolist() == [9, NEVER]
    assert timeline(change, [(6, {"a": 9, "d": 9})]).first_seen([3, 5]).tolist() == [NEVER, NEVER]


def test_a_prefix_that_ends_before_the_change_takes_effect_gains_nothing_from_it():
    found = timeline([(3, quorum("abd"))], [(6, {"a": 7, "d": 7}), (6, {"c": 8})])
    assert [found.first_seen([5], within)[0] for within in (SIZE + 1, SIZE + 2)] == [NEVER, 8]


def test_two_histories_are_never_both_proven():
    random, proven = Random(16), 0
    for _ in range(1500):
        shared, side = some_changes(random, range(1, SHARED)), {name: random.randrange(2) for name in KEYS}
        seen = []
        for history in range(2):
            sizes = [random.randint(1, SIZE) for _ in range(6)]
            anchors = [(size, {name: 1 for name in KEYS if size <= SHARED or side[name] == history}) for size in sizes]
            seen.append(timeline(shared + some_changes(random, range(SHARED, SIZE)), anchors).seen_size > SHARED)
        assert not all(seen)
        proven += any(seen)
    assert proven > 500


def test_no_entry_is_proven_earlier_than_a_registered_witness_saw_it_or_the_change():
    random, later = Random(17), 0
    for _ in range(500):
        anchors = [
            (random.randint(1, SIZE), {name: random.randint(1, 50) for name in random.sample("abcde", 3)})
            for _ in range(6)
        ]
        seen = timeline([(at := random.randrange(1, SIZE), quorum("ade"))], anchors).first_seen(range(SIZE))
        for position, instant in enumerate(seen.tolist()):
            holding = [cosigned for size, cosigned in anchors if size > min(position, at)]
            firsts = sorted(min((each[name] for each in holding if name in each), default=NEVER) for name in "abc")
            assert instant >= firsts[1]
            later += position > at and instant < NEVER
    assert later > 100
