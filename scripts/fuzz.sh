#!/usr/bin/env bash
# Runs the targets in tests/fuzz under libFuzzer, ASan and UBSan, one at a time, and prints a table.
# Fails if any has a finding. Corpora grow from run to run in build-fuzz/corpus.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."

build="build-fuzz"
seconds=180

usage() {
    echo "usage: scripts/fuzz.sh [SECONDS] [TARGET...]"
    echo "  SECONDS  for each target; $seconds by default"
    echo "  TARGET   any of: $(all_targets | xargs)"
}

all_targets() {
    basename -s .c tests/fuzz/targets/*.c
}

build_targets() {
    echo "fuzz: building in $build/" >&2
    cmake -S . -B $build -G Ninja --log-level=WARNING -DCMAKE_C_COMPILER="${CC:-clang}" \
        -DCMAKE_BUILD_TYPE=Fuzz -DTESSEL_SANITIZE=ON -DTESSEL_FUZZ=ON >/dev/null
    ninja -C $build -j "$(nproc)" "${@/#/fuzz-}" | sed -E '/^(\[[0-9]+\/|ninja: )/d' >&2
}

# An input that takes 10 s or 2 GiB counts as a finding, and so does a leak. The first ends the run.
run_target() {
    mkdir -p "$build/corpus/$1" $build/findings
    echo "fuzz: $1, for $seconds s" >&2
    UBSAN_OPTIONS=print_stacktrace=1 "$build/tests/fuzz/fuzz-$1" -max_total_time="$seconds" \
        -max_len=4096 -timeout=10 -rss_limit_mb=2048 -close_fd_mask=1 -print_final_stats=1 \
        -dict=tests/fuzz/words.dict -artifact_prefix="$build/findings/$1-" \
        "$build/corpus/$1" "tests/fuzz/seeds/$1" </dev/null >"$build/$1.log" 2>&1
}

# last_figure TARGET LABEL: the number that last follows the label in the target's log.
last_figure() {
    sed -nE "s/.*$2 +([0-9]+).*/\1/p" "$build/$1.log" | tail -n 1
}

print_row() {
    printf '| %-14s | %7s | %10s | %6s | %8s |\n' "$@"
}

if [[ ${1:-} =~ ^[1-9][0-9]*$ ]]; then seconds=$1 && shift; fi
if (($#)); then targets=("$@"); else mapfile -t targets < <(all_targets); fi
for target in "${targets[@]}"; do
    [[ -f tests/fuzz/targets/$target.c ]] && continue
    [[ $target == -h || $target == --help ]] && usage && exit
    usage >&2
    exit 2
done

build_targets "${targets[@]}"
rows=() failed=()
for target in "${targets[@]}"; do
    began=$SECONDS findings=0
    run_target "$target" || { findings=1 && failed+=("$target"); }
    rows+=("$target" $((SECONDS - began)) "$(last_figure "$target" executed_units:)"
        "$(last_figure "$target" cov:)" "$findings")
done
print_row target seconds runs edges findings --- ---: ---: ---: ---: "${rows[@]}"
for target in "${failed[@]}"; do
    echo "fuzz: $target has a finding; $build/$target.log has the report and names the input" >&2
done
((${#failed[@]} == 0))
