// The files that a comparison writes for a CI job: a Markdown summary, and Bencher's JSON.
#pragma once

#include <string>

namespace microflow {

struct DiffResult;
struct ReplayResult;

// A path is empty if that file is not wanted.
struct CiFiles {
  std::string markdown;
  std::string bencher;

  bool is_wanted() const { return !markdown.empty() || !bencher.empty(); }
  // Fails if either cannot be written.
  void check() const;
  void write(const DiffResult& result) const;
  void write(const ReplayResult& result) const;
};

}  // namespace microflow
