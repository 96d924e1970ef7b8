# shellcheck shell=bash
# Opens our HTML pages in headless Chromium, and checks what they show.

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
  cat "$1" <(echo '<script>') "$TESTS/tools/inspect_page.js" <(echo '</script>') >inspected.html
  browse inspected.html "${@:2}"
  [[ ! -s console.txt ]] || fail "$1 wrote to the console: $(cat console.txt)"
  grep -oP '<body data-found="\K[^"]+' browser.html | base64 --decode >page.json
  is_true page.json '.faults == []' || fail "in $1: $(jq .faults page.json)"
}

# check_page FILTER [FILE]: the filter must be true of page.json. It can read FILE as $json.
check_page() {
  is_true page.json "\$documents[0] as \$json | $1" --slurpfile documents "${2:-/dev/null}" ||
    fail "not true: $1"$'\n'"$(jq -c 'del(.charts[].data)' page.json | cut -c 1-5000)"
}
