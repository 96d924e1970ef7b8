# shellcheck shell=bash
# Bash completion for perf-microflow. It asks the program, so it never falls out of date.

_perf_microflow() {
  local current=${COMP_WORDS[COMP_CWORD]} words
  if ((COMP_CWORD == 1)); then
    words=$(perf-microflow -h | sed -n 's/^  \([a-z]*\) .*/\1/p')
  elif [[ $current == -* ]]; then
    words=$(perf-microflow "${COMP_WORDS[1]}" -h 2>/dev/null | grep -oE -- '--[a-z][a-z-]+')
  else
    return
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _perf_microflow perf-microflow
