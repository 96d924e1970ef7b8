// A small exchange, to have something to record. One thread serves requests from a socket; another
// plays the clients. It runs for the number of seconds given, or until it is killed.
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <random>
#include <thread>
#include <vector>

namespace {

constexpr uint32_t kSymbols = 4000;
constexpr int kOrdersPerBook = 200;
constexpr int kPriceLevels = 400;
constexpr int64_t kLowestPrice = 10000;

enum class Action : uint8_t { kQuote, kFee, kAdd, kValue };

struct Request {
  Action action;
  uint32_t symbol;
  int64_t price;
  int64_t quantity;
};

// Bit by bit. With -DBRANCHY it skips what it can, which is quicker in a benchmark loop.
int64_t square_root(int64_t value) {
  int64_t root = 0;
  for (int64_t bit = int64_t{1} << 56; bit != 0; bit >>= 2) {
    const int64_t trial = root + bit;
    root >>= 1;
#ifdef BRANCHY
    if (value >= trial) {
      asm volatile("");  // keeps it a branch
      value -= trial;
      root += bit;
    }
#else
    const int64_t fits = (trial - 1 - value) >> 63;
    value -= trial & fits;
    root += bit & fits;
#endif
  }
  return root;
}

}  // namespace

class OrderBook {
 public:
  [[gnu::noinline]] int64_t add_order(int64_t price, int64_t quantity) {
    return asks_[price] += quantity;
  }

  // What it costs to buy `quantity` now, or -1 if there is not that much on offer.
  [[gnu::noinline]] int64_t cost_to_buy(int64_t quantity) const {
    int64_t cost = 0;
    for (const auto& [price, available] : asks_) {
      const int64_t taken = std::min(quantity, available);
      cost += taken * price;
      quantity -= taken;
      if (quantity == 0) return cost;
    }
    return -1;
  }

  // The fee grows with the square root of each fill's value, which has 16 binary places.
  [[gnu::noinline]] int64_t fee_to_buy(int64_t quantity) const {
    int64_t fee = 0;
    for (auto level = asks_.begin(); level != asks_.end() && quantity > 0; ++level) {
      const int64_t taken = std::min(quantity, level->second);
      fee += square_root(taken * level->first << 32);
      quantity -= taken;
    }
    return fee;
  }

  int64_t value() const {
    int64_t value = 0;
    for (const auto& [price, available] : asks_) value += price * available;
    return value;
  }

 private:
  std::map<int64_t, int64_t> asks_;
};

namespace {

Request random_request(std::mt19937_64& random, Action action) {
  // Most buyers are small, and a few sweep the book.
  std::lognormal_distribution<double> wanted(6, 0.9);
  const auto quantity = action == Action::kAdd ? static_cast<int64_t>(1 + random() % 100)
                                               : 1 + static_cast<int64_t>(wanted(random));
  return {action, static_cast<uint32_t>(random() % kSymbols),
          kLowestPrice + static_cast<int64_t>(random() % kPriceLevels), quantity};
}

}  // namespace

// It reads every level of every book, while all other requests wait.
[[gnu::noinline]] int64_t market_value(const std::vector<OrderBook>& books) {
  int64_t value = 0;
  for (const OrderBook& book : books) value += book.value();
  return value;
}

[[gnu::noinline]] bool handle(int socket, const Request& request, std::vector<OrderBook>& books) {
  OrderBook& book = books[request.symbol];
  int64_t reply = 0;
  switch (request.action) {
    case Action::kQuote: reply = book.cost_to_buy(request.quantity); break;
    case Action::kFee: reply = book.fee_to_buy(request.quantity); break;
    case Action::kAdd: reply = book.add_order(request.price, request.quantity); break;
    case Action::kValue: reply = market_value(books); break;
  }
  return write(socket, &reply, sizeof reply) == sizeof reply;
}

namespace {

void serve(int socket, std::vector<OrderBook>& books) {
  Request request{};
  while (read(socket, &request, sizeof request) == sizeof request &&
         handle(socket, request, books)) {
  }
}

void play_clients(int socket, std::mt19937_64& random, std::chrono::seconds duration) {
  const auto end = std::chrono::steady_clock::now() + duration;
  auto next_valuation = std::chrono::steady_clock::now();
  for (auto now = next_valuation; now < end; now = std::chrono::steady_clock::now()) {
    const uint64_t draw = random() % 20;
    Request request = random_request(random, draw == 0  ? Action::kAdd
                                             : draw < 5 ? Action::kFee
                                                        : Action::kQuote);
    if (now >= next_valuation) {
      request.action = Action::kValue;
      next_valuation = now + std::chrono::milliseconds(500);
    }
    int64_t reply = 0;
    if (write(socket, &request, sizeof request) != sizeof request ||
        read(socket, &reply, sizeof reply) != sizeof reply) {
      break;
    }
  }
  shutdown(socket, SHUT_RDWR);
}

}  // namespace

int main(int argc, char** argv) {
  const std::chrono::seconds duration(argc > 1 ? std::strtol(argv[1], nullptr, 10) : 3600);
  std::mt19937_64 random(1);
  std::vector<OrderBook> books(kSymbols);
  for (uint32_t i = 0; i < kSymbols * kOrdersPerBook; ++i) {
    const Request order = random_request(random, Action::kAdd);
    books[order.symbol].add_order(order.price, order.quantity);
  }
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) != 0) {
    std::perror("socketpair");
    return 1;
  }
  const std::jthread clients([&] { play_clients(ends[1], random, duration); });
  std::puts("ready");
  std::fflush(stdout);
  serve(ends[0], books);
}
