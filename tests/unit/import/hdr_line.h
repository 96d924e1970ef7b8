// Writes HdrHistogram logs for the import tests.
#pragma once

#include <zlib.h>

#include <cstdint>
#include <string>

inline std::string big_endian(uint64_t number, int size) {
  std::string bytes;
  while (size-- > 0) bytes += static_cast<char>(number >> 8 * size);
  return bytes;
}

// Wraps an encoded histogram in one interval line of an HdrHistogram log.
inline std::string hdr_line(const std::string& histogram, uint32_t cookie = 0x1c849314) {
  uLongf size = compressBound(histogram.size());
  std::string packed(size, 0);
  compress2(reinterpret_cast<Bytef*>(packed.data()), &size,
            reinterpret_cast<const Bytef*>(histogram.data()), histogram.size(), Z_BEST_SPEED);
  std::string bytes = big_endian(cookie, 4) + big_endian(size, 4) + packed.substr(0, size);
  bytes.resize((bytes.size() + 2) / 3 * 3);
  std::string line = "0.0,1.0,0.5,";
  for (size_t bit = 0; bit < 8 * bytes.size(); bit += 6) {
    const int pair =
        static_cast<uint8_t>(bytes[bit / 8]) << 8 | static_cast<uint8_t>(bytes[bit / 8 + 1]);
    line +=
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"[pair >> (10 - bit % 8) &
                                                                           63];
  }
  return line + '\n';
}
