#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <string>

#include "base/error.h"

// A RapidCheck property as a test. RC_PARAMS in the environment sets the seed.
#define PROPERTY(suite, name, parameters)                                       \
  static void suite##_##name##_holds parameters;                                \
  TEST(suite, name) { EXPECT_TRUE(rc::check(#name, &suite##_##name##_holds)); } \
  static void suite##_##name##_holds parameters

// The message that `action` fails with, or nothing.
template <typename Action>
std::string error_from(Action action) {
  try {
    action();
  } catch (const microflow::Error& error) {
    return error.what();
  }
  return "";
}

// RapidCheck's own ranges shrink with the test's size, which would leave large values untried.
template <typename T>
T pick(T least, T limit) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, limit));
}
