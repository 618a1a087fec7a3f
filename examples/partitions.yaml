# The machine of mixed-cards.yaml, cut into one partition for each type of card.
# Try it on any computer:
#
#   mkdir demo && cp partitions.yaml demo/config.yaml && export TESSEL_HOME=$PWD/demo
#
#   tessel run --partition ampere -g 2 ./train   # two 3090s, on that partition's own cores
#   tessel run -g 1 ./train                      # in any partition that fits

# On the real machine, leave out cpus, mem and gpus: tessel discovers them.
machine:
  cpus: 40
  mem: 188GiB
  reserve: {cpus: 0, mem: 2GiB}  # kept for the system
  gpus:                          # with no uuid, these are stand-ins, numbered 0 to 9
    - {name: GeForce RTX 3090, capability: 8.6, mem: 24GiB, count: 4}
    - {name: GeForce RTX 2080 Ti, capability: 7.5, mem: 11GiB, count: 5}
    - {name: TITAN Xp, capability: 6.1, mem: 12GiB}

# These take every card, all 40 cores and the 186GiB that the reserve leaves,
# so nothing is left to form a partition "default".
partitions:
  ampere: {gpus: 'capability >= 8', cpus: 16, mem: 72GiB}
  turing: {gpus: 'capability >= 7 && capability < 8', cpus: 20, mem: 95GiB}
  pascal: {gpus: 'capability < 7', cpus: 4, mem: 19GiB}
