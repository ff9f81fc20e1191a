from support.mocks import add_witness, new_mock  # noqa: F401
