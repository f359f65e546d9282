#define BOOST_TEST_MODULE rdmarpc
#include <boost/test/unit_test.hpp>
