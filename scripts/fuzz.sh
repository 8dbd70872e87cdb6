# `./dev fuzz`: libFuzzer on each of our readers, under ASan and UBSan.

# fuzz [--seconds N] [READER...]
fuzz() {
  local seconds=120 reader folder=$root/build/fuzz failed=() found fuzzer
  if [ "${1:-}" = --seconds ]; then
    seconds=$2
    shift 2
  fi
  [ $# -gt 0 ] || set -- $(ls "$root/tests/fuzz/inputs")
  develop opweave_python
  [ -d "$folder/seeds" ] || python "$root/tests/fuzz/seeds.py" "$folder/seeds"
  CC=$clang CXX=$clangxx build fuzz fuzzer
  for reader in "$@"; do
    found=$folder/found/$reader
    mkdir -p "$found"
    fuzzer=(env OPWEAVE_FUZZ_READER="$reader" "$folder/bin/fuzzer" -max_len=4096 -timeout=60
      -verbosity=0 -print_funcs=0 -artifact_prefix="$found/")
    # Running all the seeds can take longer than the fuzzing itself. So they run only once, and the
    # corpus keeps those that reach new code. A merge goes on after a fault, but keeps its input.
    if [ ! -d "$folder/corpus/$reader" ]; then
      mkdir -p "$folder/corpus/$reader"
      "${fuzzer[@]}" -merge=1 "$folder/corpus/$reader" "$folder/seeds/$reader"
    fi
    "${fuzzer[@]}" -max_total_time="$seconds" -print_final_stats=1 "$folder/corpus/$reader" \
      "$root/tests/fuzz/inputs/$reader" && [ -z "$(ls "$found")" ] || failed+=("$reader")
  done
  [ ${#failed[@]} -eq 0 ] ||
    die "faults in ${failed[*]}. Mend each, and move its input from build/fuzz/found to tests/fuzz/inputs"
}
