"""What a daemon does only in the first PID namespace, which the host's tests are kept out of."""
from harness import eventually

CARD = "card 8192 8.6 NVIDIA A\n"
NO_SUCH_PID = 2 ** 22 + 1


def test_an_unknown_process_on_a_held_card_is_an_outsider(bare):
    bare.install_driver(CARD)
    bare.await_job(bare.occupy("-g", 1), "running")
    bare.tell_driver(f"{CARD}process 0 {NO_SUCH_PID} 500 compute 50\n")
    outside = eventually(lambda: bare.json("status")["gpus"][0]["outside"])
    assert [process["mem"] for process in outside] == [500 << 20]
