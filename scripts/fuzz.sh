# `./dev fuzz`: libFuzzer on each of our readers, under ASan and UBSan.

# fuzz [--seconds N] [READER...]
fuzz() {
  local seconds=120 reader folder=$root/build/fuzz failed=()
  if [ "${1:-}" = --seconds ]; then
    seconds=$2
    shift 2
  fi
  [ $# -gt 0 ] || set -- $(ls "$root/tests/fuzz/inputs")
  develop opweave_python
  [ -d "$folder/corpus" ] || python "$root/tests/fuzz/seeds.py" "$folder/corpus"
  CC=$clang CXX=$clangxx build fuzz fuzzer
  for reader in "$@"; do
    mkdir -p "$folder/found/$reader"
    OPWEAVE_FUZZ_READER=$reader "$folder/bin/fuzzer" -max_total_time="$seconds" -max_len=4096 \
      -timeout=60 -verbosity=0 -print_funcs=0 -print_final_stats=1 -artifact_prefix="$folder/found/$reader/" \
      "$folder/corpus/$reader" "$root/tests/fuzz/inputs/$reader" || failed+=("$reader")
  done
  [ ${#failed[@]} -eq 0 ] ||
    die "faults in ${failed[*]}. Mend each, and move its input from build/fuzz/found to tests/fuzz/inputs"
}
