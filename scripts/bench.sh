# `./dev bench`: the suites and the races, or a comparison with another commit.

# against COMMIT [--benchmark_filter=PATTERN]
against() {
  local commit tree=$root/build/against
  commit=$(git -C "$root" rev-parse --verify --quiet "${1:-}^{commit}") ||
    die "--against needs a commit, and '${1:-}' is none"
  shift
  develop opweave_benchmarks
  if [ "$(cat "$tree/.commit" 2>/dev/null)" != "$commit" ]; then
    rm -rf "$tree" && mkdir -p "$tree"
    git -C "$root" archive "$commit" | tar -x -C "$tree"
    echo "$commit" >"$tree/.commit"
  fi
  # With the same paths below its own root, it finds in ccache whatever has not changed.
  (root=$tree CCACHE_BASEDIR=$tree && build dev opweave_benchmarks)
  python "$root/perf/against.py" {"$tree","$root"}/build/dev/bin/opweave_benchmarks "$@"
}

install_peers() {
  [ "$prefix" != system ] || return 0
  is_installed requirements-bench.txt || install_pip requirements-bench.txt
  # Outside the environment, where transformers would find them: see perf/models.py.
  [ -d "$root/build/timm" ] ||
    quietly python -m pip install --no-deps --target "$root/build/timm" 'timm==1.0.*' 'torchvision==0.29.*'
}

bench() {
  local what=${1:-}
  if [ "$what" = --against ]; then
    shift
    against "$@"
    return
  fi
  develop
  case $what in
    --race) install_peers && python "$root/perf/engine_race.py" "${@:2}" ;;
    --torch) python "$root/perf/torch_race.py" "${@:2}" ;;
    --eager) python "$root/perf/eager_race.py" "${@:2}" ;;
    --tuning) python "$root/perf/tuning.py" "${@:2}" ;;
    --scaling) python "$root/perf/scaling.py" ;;
    "") opweave_benchmarks && bench --race && bench --torch && bench --eager && bench --tuning && bench --scaling ;;
    *) opweave_benchmarks "$@" ;;
  esac
}
