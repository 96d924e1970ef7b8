#pragma once

#include <intel-pt.h>

#include <memory>

#include "binary/x86/instruction.h"

namespace microflow {

// The packets that a CPU would write, by libipt's encoder.
class PacketWriter {
 public:
  PacketWriter();

  // A synchronisation point, in the middle of running code.
  void begin(uint64_t address, uint64_t time);
  // `time` counts only for an instruction that makes a packet.
  void execute(const Instruction& instruction, uint64_t next, uint64_t time);
  void enter_kernel(uint64_t address, uint64_t time);
  void leave_kernel(uint64_t address, uint64_t time);
  void recover_from_overflow(uint64_t address, uint64_t time);

  ByteView packets() const;

 private:
  void put(const pt_packet& packet);
  void put_address(pt_packet_type type, uint64_t address);
  void pass_time(uint64_t time);

  Bytes buffer_;
  std::unique_ptr<pt_encoder, void (*)(pt_encoder*)> encoder_{nullptr, &pt_free_encoder};
  uint64_t time_ = 0;
  int open_calls_ = 0;  // whose returns take only one bit
};

bool makes_packet(const Instruction& instruction);

}  // namespace microflow
