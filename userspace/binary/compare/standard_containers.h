// Recognises the C++ library's containers, whose declared members do not tell all that they hold.
#pragma once

#include "binary/compare/layout_index.h"

namespace microflow {

// These expect types whose typedefs have been stripped.
bool is_vector(const Die& type);
bool is_deque(const Die& type);
// Whether it is the raw storage in which one of libstdc++'s nodes keeps its element.
bool is_node_storage(const Die& type);
Die first_type_argument(const Die& type);

// libstdc++'s lists, trees and hash tables link their nodes by pointers to a base class. If `type`
// is the part of such a container that holds those pointers, or an iterator, this returns the class
// of the whole node.
Die node_class_of(const LayoutIndex& index, const Die& type);
bool is_base_of(const LayoutIndex& index, const Die& base, const Die& derived, int depth = 0);

}  // namespace microflow
