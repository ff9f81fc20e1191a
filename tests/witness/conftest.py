from support.mocks import add_witness, new_mock  # noqa: F401
from support.served import impatient, start  # noqa: F401
