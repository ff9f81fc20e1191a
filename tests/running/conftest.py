from support.mocks import add_witness, new_mock  # noqa: F401
from support.running import hurried  # noqa: F401
from support.served import _shadow, impatient, shadow, start, team  # noqa: F401
