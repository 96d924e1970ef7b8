# shellcheck shell=bash
# Builds and records the programs of fixtures/prediction. Needs common.sh.

# build SOURCE FLAGS: prints the name of a directory, which has ./program and ./built.
build() {
  local directory=$1$2 flags
  IFS=+ read -ra flags <<<"$2"
  echo "$directory"
  if [[ -d $directory ]]; then return; fi
  mkdir "$directory"
  cd "$directory" || return
  case $1 in
    store.rs) rustc -g -A warnings "${flags[@]}" "$(fixture "$1")" -o program ;;
    picture.cpp)
      compile "$1" -g -w -DONLY_LIBRARY -shared -fPIC "${flags[@]}"
      mv picture built
      g++ -std=c++20 -O2 -w "$(fixture "$1")" "$PWD/built" -o program
      ;;
    *)
      compile "$1" -g "${flags[@]}"
      mv "${1%.*}" program
      ;;
  esac
  [[ -f built ]] || ln program built
}

# record_service DIRECTORY FUNCTION FILE
# shellcheck disable=SC2154  # common.sh sets target
record_service() {
  start_target "$1/program" 9
  begin_work
  microflow record -p "$target" -e "$2" -d 8s --capture auto --budget 20% --widen 1M \
    --probes patch --captures 600 -o "$3" 2>record.err
  await_work
  stop_target
}
