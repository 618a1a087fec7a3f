"""Bookings, as reservations. Each side makes them with its own command."""
from differential import alone

# reserve NAME MINUTES_FROM_NOW: four CPUs, for twenty minutes.
WORDS = r"""
ours() { [[ $(command -v sbatch) != /usr/bin/* ]]; }
reserve() {
    if ours; then tessel book $1 -c 4 --from now+$2m --for 20m
    else scontrol create reservation reservationname=$1 starttime=now+$2minutes duration=20 \
        users=root nodes=$(sinfo -ho %N) corecnt=4
    fi >/dev/null 2>&1
}
remove() {
    if ours; then tessel book $1 --cancel; else scontrol delete reservation=$1; fi >/dev/null 2>&1
}
"""

CASES = {
    "listed_and_entered": alone(WORDS + r"""
        sinfo -T; scontrol show reservation
        reserve a_long_named_one 0; reserve later 60
        sinfo -T | sed "s/$(sinfo -ho %N)$/node/"
        scontrol -o show res later | grep -oE '\b(ReservationName|Duration|TRES|Users|State)=\S*'
        scontrol show res other; echo "status $?"
        sbatch -W -t 5 --reservation a_long_named_one -o out --wrap 'echo $SLURM_JOB_RESERVATION'
        id=$(sbatch --parsable -t 5 --reservation later --wrap true 2>/dev/null)
        await eval "squeue -hj $id -o %r | grep Reservation"
        squeue -R later -o '%i %v %R'; squeue -hR a_long_named_one
        scontrol show job $id | grep ' Reservation='
        scancel -R later; await in_queue $id CANCELLED
        await remove later; await remove a_long_named_one"""),
}
