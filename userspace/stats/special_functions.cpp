#include "stats/special_functions.h"

#include <boost/math/distributions/students_t.hpp>
#include <boost/math/special_functions/digamma.hpp>
#include <boost/math/special_functions/trigamma.hpp>

namespace microflow {

double critical_t(double alpha, double freedom) {
  return quantile(complement(boost::math::students_t(freedom), alpha / 2));
}

double harmonic_number(double n) { return boost::math::digamma(n + 1) - boost::math::digamma(1.0); }

double harmonic_number_of_squares(double n) {
  return boost::math::trigamma(1.0) - boost::math::trigamma(n + 1);
}

}  // namespace microflow
