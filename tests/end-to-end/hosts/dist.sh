# shellcheck shell=bash disable=SC2016 # an inner shell's variables
# The tarball needs nothing of the host but its kernel, and the Debian packages are split so that a
# production host gets neither LLVM nor Z3.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege
unshare --mount true || skip 'making a root of its own takes CAP_SYS_ADMIN'

env -u MAKEFLAGS make -C "$TESTS/.." dist BUILD="$(realpath --relative-to="$TESTS/.." "$BUILD")"

echo 'the tarball records and replays in a root that has no C library and no shell'
mkdir -p root/{proc,sys,dev,'some: where'}
tar -xf "$BUILD"/perf-microflow-*.tar.gz -C 'root/some: where' --strip-components=1
find root >files.txt
expect_no_match -iE 'z3|llvm' files.txt
compile counted.c -static
mv counted root
mkdir in-root
cat >in-root/perf-microflow <<'END'
#!/bin/sh
exec unshare --mount sh -ec '
  for name in proc sys dev; do mount --rbind /$name root/$name; done
  exec chroot root "/some: where/bin/perf-microflow" "$@"' sh "$@"
END
chmod +x in-root/perf-microflow
PATH=$PWD/in-root:$PATH record_work 'root/counted 50' -e scale
in-root/perf-microflow replay --scenario best -r 1 --json >replay.json
check replay.json '.functions[0].verified == 50'
expect_error 'leaves `explain` out' in-root/perf-microflow explain

echo 'a command that it launches has the environment that it was given'
env -i ONLY=this 'root/some: where/bin/perf-microflow' record -x libc.so.6 -e malloc \
  --capture none -- /usr/bin/env >environment.txt
[[ $(<environment.txt) == ONLY=this ]]

echo 'apt can install the packages, and the small one has no large dependency'
small=$(echo "$BUILD"/perf-microflow_*.deb)
rest=$(echo "$BUILD"/perf-microflow-analysis_*.deb)
apt-get install --simulate "$small" "$rest" >apt.txt
has_text apt.txt 'Inst perf-microflow .*Inst perf-microflow-analysis '
dpkg-deb --field "$small" Depends >depends.txt
has_text depends.txt 'libbpf1'
expect_no_match -iE 'z3|llvm' depends.txt
dpkg-deb --extract "$small" installed
dpkg-deb --extract "$rest" installed
for command in explain explore; do
  installed/usr/bin/perf-microflow $command -h >help.txt
  has_text help.txt "$command"
done
