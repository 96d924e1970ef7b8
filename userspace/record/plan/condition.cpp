#include "record/plan/condition.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/text.h"
#include "model/argument_places.h"

namespace microflow {
namespace {

// Wide enough for every signed and unsigned value of 64 bits, and for one beyond each.
using WideNumber = __int128;

void check_length(const Condition& condition) {
  size_t terms = 0;
  for (const auto& alternative : condition) terms += alternative.size();
  if (terms > kMaxConditionTerms)
    fail("it needs more than the limit of {} comparisons", kMaxConditionTerms);
}

Condition both_of(const Condition& left, const Condition& right) {
  Condition product;
  for (const auto& first : left) {
    for (const auto& second : right)
      std::ranges::copy(second, std::back_inserter(product.emplace_back(first)));
  }
  check_length(product);
  return product;
}

// A value that the text has named so far. It is in `pieces`, or else in memory: at the address that
// `term` computes, plus `bit_offset`.
struct NamedValue {
  ConditionTerm term;
  TypeId type = Signature::kVoid;
  std::vector<Piece> pieces;
  int64_t bit_offset = 0;
  uint32_t bit_size = 0;  // for a bit-field
};

class ConditionParser {
 public:
  ConditionParser(std::string_view text, const Function& function,
                  const CallerFinderByName& find_caller)
      : rest_(text),
        function_(function),
        types_(function.signature.value_or(Signature())),
        find_caller_(find_caller) {}

  Condition parse() {
    Condition condition = alternatives(0);
    if (!trim(rest_).empty()) fail_expecting("&& or ||");
    return condition;
  }

 private:
  [[noreturn]] void fail_expecting(std::string_view what) const {
    if (trim(rest_).empty()) fail("it ends where {} should follow", what);
    fail("expected {} at '{}'", what, trim(rest_));
  }

  bool take(std::string_view token) {
    rest_ = trim(rest_);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::string take_word(std::string_view also = "") {
    rest_ = trim(rest_);
    const auto is_part = [&](unsigned char each) {
      return std::isalnum(each) != 0 || each == '_' ||
             also.find(static_cast<char>(each)) != std::string_view::npos;
    };
    const size_t size = std::ranges::find_if_not(rest_, is_part) - rest_.begin();
    if (size == 0) fail_expecting("a name or a number");
    return std::string(std::exchange(rest_, rest_.substr(size)).substr(0, size));
  }

  Condition alternatives(int depth) {
    if (depth > 16) fail("its parentheses are nested too deeply");
    Condition any;
    do {
      Condition all = {{}};
      do {
        const bool is_group = take("(");
        all = both_of(all, is_group ? alternatives(depth + 1) : comparison());
        if (is_group && !take(")")) fail_expecting("')'");
      } while (take("&&"));
      any.insert(any.end(), all.begin(), all.end());
      check_length(any);
    } while (take("||"));
    return any;
  }

  Condition caller_comparison() {
    const bool is_negated = take("!=");
    if (!is_negated && !take("==")) fail_expecting("== or != after `caller`");
    Condition condition;
    for (const CallerRange& range : find_caller_(take_word(":.@$~"))) {
      // A call can be its function's last instruction, but no return address is its first.
      const ConditionTerm term{.source = kRsp,
                               .offsets = {0},
                               .is_from_entry = range.is_from_entry,
                               .low = range.start + 1,
                               .span = range.size - 1,
                               .is_negated = is_negated};
      if (!is_negated || condition.empty()) condition.emplace_back();
      condition.back().push_back(term);
    }
    return condition;
  }

  // Ends the chain of loads with the value itself, as a number or a pointer.
  ConditionTerm loaded(NamedValue value, const std::string& name) const {
    const Type& type = types_.type(value.type);
    const uint64_t size = value.type == Signature::kVoid ? kWord : type.size;
    if (type.kind > TypeKind::kReference || type.kind == TypeKind::kFloat || size == 0 ||
        size > kWord)
      fail("{} is a {}; only integers, enums and pointers can be compared", name, type.name);
    ConditionTerm& term = value.term;
    term.bit_count = value.bit_size != 0 ? value.bit_size : 8 * size;
    const TypeKind kind = type.kind == TypeKind::kEnum ? types_.type(type.target).kind : type.kind;
    term.is_signed =
        kind == TypeKind::kSigned || (kind == TypeKind::kChar && !type.name.starts_with("u"));
    for (const Piece& piece : value.pieces) {
      if (value.bit_offset >= static_cast<int64_t>(8 * piece.size)) {
        value.bit_offset -= static_cast<int64_t>(8 * piece.size);
      } else if (piece.place == Place::kRegister) {
        term.source = static_cast<Register>(piece.where);
        term.first_bit = value.bit_offset;
        if ((function_.unseen_registers & mask_of(term.source)) != 0)
          fail("{} is overwritten before the probe can see it", name);
        return term;
      } else if (piece.place == Place::kStack) {
        term.source = kRsp;
        value.bit_offset += static_cast<int64_t>(8 * piece.where);
        break;
      } else {
        fail("{} is in no place that a probe can read", name);
      }
    }
    if (term.offsets.size() == ConditionTerm::kMaxLoads)
      fail("{} is behind more than the limit of {} pointers", name, ConditionTerm::kMaxLoads);
    term.offsets.push_back(static_cast<int32_t>(value.bit_offset >> 3));
    term.first_bit = value.bit_offset & 7;
    term.size = std::min<uint64_t>((term.first_bit + term.bit_count + 7) / 8, kWord);
    return term;
  }

  NamedValue behind(const NamedValue& pointer, const std::string& name) const {
    const ConditionTerm address = loaded(pointer, name);
    return {{.source = address.source, .offsets = address.offsets},
            types_.type(pointer.type).target};
  }

  bool is_pointer(const NamedValue& value) const {
    const TypeKind kind = types_.type(value.type).kind;
    return kind == TypeKind::kPointer || kind == TypeKind::kReference ||
           value.type == Signature::kVoid;
  }

  // Members of base classes and of anonymous members count as the type's own.
  std::optional<NamedValue> member_of(const NamedValue& value, const std::string& name) const {
    for (const Member& member : types_.type(value.type).members) {
      NamedValue inner{value.term, member.type, value.pieces,
                       value.bit_offset + static_cast<int64_t>(member.bit_offset), member.bit_size};
      if (member.name == name) return inner;
      if (auto found = member.name.empty() ? member_of(inner, name) : std::nullopt) return found;
    }
    return std::nullopt;
  }

  NamedValue argument(const std::string& name) const {
    const auto parameter = find_parameter(function_, name);
    if (!parameter)
      fail("{} has no argument '{}'; it has {}", function_.name, name, parameter_names(function_));
    if (parameter->pieces.empty()) fail("the compiler has optimised {} away", name);
    if (!parameter->is_indirect) return {{}, parameter->type, parameter->pieces};
    return {behind({{}, Signature::kVoid, parameter->pieces}, name).term, parameter->type};
  }

  // Extends `name` to the whole of what it reads. Without types, `[N]` is the Nth word.
  NamedValue take_value(std::string& name) {
    NamedValue value = argument(name);
    while (true) {
      if (types_.type(value.type).kind == TypeKind::kReference) value = behind(value, name);
      if (take("->") || take(".")) {
        const std::string member = take_word();
        const auto found = member_of(is_pointer(value) ? behind(value, name) : value, member);
        if (!found)
          fail("{} has no member '{}'{}", name, member,
               function_.signature
                   ? ""
                   : ", since there is no debug information; NAME[N] is the Nth word behind it");
        value = *found;
        name += "." + member;
      } else if (take("[")) {
        const auto index = static_cast<int32_t>(take_constant(Type()));
        if (!take("]")) fail_expecting("']'");
        if (!is_pointer(value) && types_.type(value.type).kind != TypeKind::kArray)
          fail("{} is neither a pointer nor an array", name);
        const TypeId element = types_.type(value.type).target;
        if (is_pointer(value)) value = behind(value, name);
        value.type = element;
        value.bit_offset +=
            8 * int64_t{index} *
            static_cast<int64_t>(element == Signature::kVoid ? kWord : types_.type(element).size);
        name += fmt::format("[{}]", index);
      } else {
        return value;
      }
    }
  }

  WideNumber take_constant(const Type& type) {
    if (take("'")) {
      if (rest_.size() < 2 || rest_[1] != '\'') fail_expecting("one character and a quote");
      return std::exchange(rest_, rest_.substr(2)).front();
    }
    const int sign = take("-") ? -1 : 1;
    const std::string word = take_word(":");
    for (const auto& [name, value] : type.enumerators) {
      if (word == name || word.ends_with("::" + name)) return value;
    }
    if (word == "true") return 1;
    if (word == "false" || word == "nullptr" || word == "NULL") return 0;
    const auto number =
        word.starts_with("0x") ? parse_unsigned(word.substr(2), 16) : parse_unsigned(word);
    if (!number) fail("'{}' is neither a whole number nor a constant of that type", word);
    return sign * WideNumber{*number};
  }

  Condition comparison() {
    std::string name = take_word();
    if (name == "caller" && !find_parameter(function_, name)) return caller_comparison();
    const NamedValue value = take_value(name);
    ConditionTerm term = loaded(value, name);
    constexpr std::array<std::string_view, 6> kRelations = {"==", "!=", "<=", ">=", "<", ">"};
    const auto* relation = std::ranges::find_if(kRelations, [&](auto each) { return take(each); });
    if (relation == kRelations.end()) fail_expecting("==, !=, <, <=, > or >=");
    const WideNumber constant = take_constant(types_.type(value.type));
    // A register without a type has a sign if the constant has.
    term.is_signed |= value.type == Signature::kVoid && constant < 0;
    const WideNumber least = term.is_signed ? -(WideNumber{1} << (term.bit_count - 1)) : 0;
    const WideNumber most = least + (WideNumber{1} << term.bit_count) - 1;
    if (constant < least || constant > most) fail("{} can never be {}", name, constant);
    // `<` is the opposite of `>=`, and `>` of `<=`.
    term.is_negated = *relation == "!=" || relation->size() == 1;
    const WideNumber low = *relation == "<=" || *relation == ">" ? least : constant;
    term.low = static_cast<uint64_t>(low);
    term.span =
        static_cast<uint64_t>((*relation == ">=" || *relation == "<" ? most : constant) - low);
    return {{term}};
  }

  std::string_view rest_;
  const Function& function_;
  Signature types_;
  const CallerFinderByName& find_caller_;
};

}  // namespace

Condition parse_condition(std::string_view text, const Function& function,
                          const CallerFinderByName& find_caller) {
  return ConditionParser(text, function, find_caller).parse();
}

}  // namespace microflow
