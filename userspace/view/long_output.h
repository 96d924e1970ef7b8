// Prints the reports of many runs as one, without keeping them all in memory.
#pragma once

#include <string>
#include <vector>

namespace microflow {

// Output of a usual length is held back until finish(), so that an error leaves stdout empty, and
// so that it can be paged.
class LongOutput {
 public:
  explicit LongOutput(bool is_json) : is_json_(is_json) {}

  // Text is added after a blank line. A JSON document's lists are added to those of the earlier
  // ones, and it must have nothing else. `file`, unless it is empty, is shown with each part.
  void add(const std::string& part, const std::string& file);
  bool is_empty() const { return is_empty_; }
  void finish();

 private:
  struct List {
    std::string text;
    bool is_empty = true;
  };

  void add_json(const std::string& document, const std::string& file);

  bool is_json_;
  bool is_empty_ = true;
  bool has_printed_ = false;
  std::vector<List> lists_ = {{}};  // text has only the first
};

}  // namespace microflow
