#include "packet_writer.h"

#include <utility>

#include "base/error.h"
#include "perf_data.h"

namespace microflow {

bool makes_packet(const Instruction& instruction) {
  return instruction.flow != Flow::kNext && instruction.flow != Flow::kJump &&
         instruction.flow != Flow::kCall;
}

PacketWriter::PacketWriter() : buffer_(4 << 20) {
  pt_config config{
      .size = sizeof config, .begin = buffer_.data(), .end = buffer_.data() + buffer_.size()};
  encoder_.reset(pt_alloc_encoder(&config));
  if (!encoder_) fail("libipt gives no encoder");
}

void PacketWriter::put(const pt_packet& packet) {
  if (const int result = pt_enc_next(encoder_.get(), &packet); result < 0) {
    fail("libipt: {}", pt_errstr(pt_errcode(result)));
  }
}

void PacketWriter::put_address(pt_packet_type type, uint64_t address) {
  put({.type = type,
       .payload = {.ip = {address != 0 ? pt_ipc_sext_48 : pt_ipc_suppressed, address}}});
}

void PacketWriter::pass_time(uint64_t time) {
  if (time > time_) put({.type = ppt_cyc, .payload = {.cyc = {time - std::exchange(time_, time)}}});
}

void PacketWriter::begin(uint64_t address, uint64_t time) {
  put({ppt_psb});
  put({.type = ppt_tsc, .payload = {.tsc = {time_ = time}}});
  put({.type = ppt_cbr, .payload = {.cbr = {kBusRatio}}});
  put({.type = ppt_mode,
       .payload = {.mode = {pt_mol_exec, {.exec = pt_set_exec_mode(ptem_64bit)}}}});
  put_address(ppt_fup, address);
  put({ppt_psbend});
  open_calls_ = 0;
}

void PacketWriter::execute(const Instruction& instruction, uint64_t next, uint64_t time) {
  if (instruction.is_call()) ++open_calls_;
  if (!makes_packet(instruction)) return;
  pass_time(time);
  if (instruction.flow == Flow::kConditionalJump) {
    put({.type = ppt_tnt_8, .payload = {.tnt = {1, next != instruction.next()}}});
  } else if (instruction.flow == Flow::kReturn && open_calls_ > 0) {
    --open_calls_;
    put({.type = ppt_tnt_8, .payload = {.tnt = {1, 1}}});
  } else {
    put_address(ppt_tip, next);
  }
}

void PacketWriter::enter_kernel(uint64_t address, uint64_t time) {
  pass_time(time);
  put_address(ppt_fup, address);
  put_address(ppt_tip_pgd, 0);
  open_calls_ = 0;
}

void PacketWriter::leave_kernel(uint64_t address, uint64_t time) {
  pass_time(time);
  put_address(ppt_tip_pge, address);
}

void PacketWriter::recover_from_overflow(uint64_t address, uint64_t time) {
  put({ppt_ovf});
  // The count of cycles in between has been lost too.
  pass_time(time_ + 1);
  put({.type = ppt_tsc, .payload = {.tsc = {time_ = time}}});
  put_address(ppt_fup, address);
  open_calls_ = 0;
}

ByteView PacketWriter::packets() const {
  uint64_t size = 0;
  pt_enc_get_offset(encoder_.get(), &size);
  return ByteView(buffer_).first(size);
}

}  // namespace microflow
