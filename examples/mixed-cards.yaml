# A 40-core machine with ten cards of three models, shared as one pool.
# Try it on any computer:
#
#   mkdir demo && cp mixed-cards.yaml demo/config.yaml && export TESSEL_HOME=$PWD/demo
#
# Each card is matched on its own properties, so jobs choose without partitions:
#
#   tessel run -g 1 ./train                                   # any card
#   tessel run --gpu-model 3090,2080ti ./train                # by name: either of these
#   tessel run -g 2 --gpu-where 'capability >= 8.0' ./train   # by capability: two 3090s
#   tessel run --gpu-mem 12G ./train                          # by size: a 3090 or the TITAN

# On the real machine, leave out cpus, mem and gpus: tessel discovers them.
machine:
  cpus: 40
  mem: 188GiB
  reserve: {cpus: 0, mem: 2GiB}  # kept for the system
  gpus:                          # with no uuid, these are stand-ins, numbered 0 to 9
    - {name: GeForce RTX 3090, capability: 8.6, mem: 24GiB, count: 4}
    - {name: GeForce RTX 2080 Ti, capability: 7.5, mem: 11GiB, count: 5}
    - {name: TITAN Xp, capability: 6.1, mem: 12GiB}

# Two licences; a job takes one with --use matlab=1.
resources: {matlab: 2}

# Reserved for a job that gives no --mem: about one core's share of the machine.
defaults: {mem: 4800M}
