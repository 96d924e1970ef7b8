# shellcheck shell=bash
# Pages, as headless Chromium shows them.

# browse FILE [FLAGS...]: leaves the document in browser.html, and the console in console.txt.
browse() {
  local flags=(
    --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync '--host-resolver-rules=MAP * ~NOTFOUND'
    --user-data-dir="$PWD/browser" --enable-logging=stderr '--window-size=1280,900' "${@:2}"
  )
  # Chromium does not start as root with its sandbox on.
  if ((EUID == 0)); then flags+=(--no-sandbox); fi
  HOME=$PWD chromium "${flags[@]}" --dump-dom "file://$PWD/$1" >browser.html 2>browser.err ||
    fail "Chromium failed: $(cat browser.err)"
  grep CONSOLE browser.err >console.txt || true
}

# inspect PAGE [FLAGS...]: uses every control of the page, and leaves what it showed in page.json.
inspect() {
  { cat "$1" && echo '<script>' && cat "$TESTS/tools/inspect_page.js" && echo '</script>'; } \
    >inspected.html
  browse inspected.html "${@:2}"
  [[ ! -s console.txt ]] || fail "$1 wrote to the console: $(cat console.txt)"
  grep -oP '<body data-found="\K[^"]+' browser.html | base64 --decode >page.json
  jq -e '.faults == []' page.json >/dev/null || fail "in $1: $(jq .faults page.json)"
}

# check_page FILTER [JSON]: of page.json, with the document in JSON as $json.
check_page() {
  jq -e --slurpfile documents "${2:-/dev/null}" "\$documents[0] as \$json | $1" page.json \
    >/dev/null || fail "not true: $1"$'\n'"$(jq -c 'del(.charts[].data)' page.json | cut -c 1-5000)"
}
