"""A GP's state keeps the keys that saved fits hold."""

import numpy as np
import pytest

from uqzoo.models.gp.state import State

STORED = {
    "exact": {},
    "inducing": {"inducing": np.eye(2)},
    "neighbours": {"metric": np.ones(2), "rough": np.array(True), "start_noise_sd": np.array(0.5)},
}


@pytest.mark.parametrize("solver", STORED)
def test_a_state_is_stored_as_it_was_read(solver):
    state = State.read(STORED[solver])
    np.testing.assert_equal(state.stored(), STORED[solver])
    assert state.is_exact == (solver == "exact")


def test_the_mode_is_read_by_the_parameters_own_names():
    assert State.read(STORED["neighbours"]).mode == {"noise_sd": 0.5}
