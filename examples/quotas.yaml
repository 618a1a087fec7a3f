# Two departments on the ten stand-in cards of mixed-cards.yaml. No project lists members, so
# anybody can try each with -P.
machine:
  cpus: 40
  mem: 188GiB
  gpus:
    - {name: GeForce RTX 3090, capability: 8.6, mem: 24GiB, count: 4}
    - {name: GeForce RTX 2080 Ti, capability: 7.5, mem: 11GiB, count: 5}
    - {name: TITAN Xp, capability: 6.1, mem: 12GiB}

departments:
  cs:
    quota: {gpus: 6, cpus: 24}
    projects:
      vision: {quota: {gpus: 4, cpus: 16}, weight: 2}
      speech: {quota: {gpus: 2, cpus: 8}, limit: {gpus: 6}}
  physics:
    quota: {gpus: 4, cpus: 14}
    projects:
      lattice: {}

projects:
  default: {quota: {cpus: 2}}  # so that `tessel run` works without -P
