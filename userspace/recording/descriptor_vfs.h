// Lets SQLite use a file that is open but has no name.
//
// SQLite's own file layer (its VFS) resolves symbolic links, so it cannot open /proc/self/fd/N of
// such a file. This one reads and writes the descriptor itself, and takes no locks, since nobody
// else can open the file. Any other path, as of an attached database, goes to SQLite's own layer.
#pragma once

#include <string>

namespace microflow {

// The name to give to sqlite3_open_v2().
const char* descriptor_vfs();
// What that VFS calls the file. The descriptor must stay open for as long as the database is.
std::string descriptor_vfs_path(int fd);

}  // namespace microflow
