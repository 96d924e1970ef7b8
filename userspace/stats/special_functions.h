// Keeps Boost.Math, which is slow to compile, out of the other files.
#pragma once

namespace microflow {

// For 95% intervals.
inline constexpr double kUsualAlpha = 0.05;

// The value that Student's t exceeds, in either direction, with probability `alpha`.
double critical_t(double alpha, double freedom);

// The sums of 1/i and of 1/i², for i from 1 to n.
double harmonic_number(double n);
double harmonic_number_of_squares(double n);

}  // namespace microflow
