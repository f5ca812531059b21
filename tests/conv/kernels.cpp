// The 1-D transforms and the GEMM kernel, each alone.
#include <numeric>

#include "tests/support/catch.hpp"
#include "tests/support/data.hpp"
#include "wino/gemm/gemm.hpp"
#include "wino/winograd/transforms.hpp"

using test::Index;
namespace detail = wp::detail;

TEST_CASE("A ((G g) * (B d)) is the correlation of g and d, for every size", "[kernels]") {
  test::Random random(1);
  for (Index n = 1; n <= detail::max_points; ++n) {
    for (Index taps = std::min<Index>(n, 2); taps <= n; ++taps) {
      const Eigen::VectorXf g = Eigen::VectorXf::Map(random.values(taps).data(), taps);
      const Eigen::MatrixXf d =
          Eigen::MatrixXf::Map(random.values(detail::lanes * n).data(), detail::lanes, n);
      Eigen::MatrixXf v = d;
      const detail::Points points = detail::Points::first(n);
      const detail::Lines columns{v.data(), detail::lanes};
      const detail::Pass pass{.pixels = columns, .points = columns, .along = points, .size = detail::lanes};
      detail::transform_input(pass);
      for (Index point = 0; point < n; ++point) {
        double u = 0;
        for (Index tap = 0; tap < taps; ++tap)
          u += detail::filter_coefficient(points, point, tap, taps) * g[tap];
        v.col(point) *= static_cast<float>(u);
      }
      detail::transform_output(pass, n - taps + 1);
      INFO(n << " points, " << taps << " taps");
      for (Index i = 0; i + taps <= n; ++i)
        CHECK(((v.col(i) - d.middleCols(i, taps).lazyProduct(g)).array().abs() < 1e-4F).all());
    }
  }
}

TEST_CASE("the packed product equals Eigen's own, across restarts of its sums", "[kernels]") {
  using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  test::Random random(2);
  for (Index rows = 1; rows <= 14; ++rows) {
    for (Index columns = 1; columns < 2 * detail::panel_width; columns += detail::packet_lanes - 1) {
      const detail::Panels panels{random.pick({1, 3, 131, detail::max_terms, 2 * detail::max_terms + 3}),
                                  columns};
      const Matrix left = Matrix::Map(random.values(rows * panels.depth).data(), rows, panels.depth);
      const Matrix right =
          Matrix::Map(random.values(panels.size()).data(), panels.depth, panels.padded_columns());
      Eigen::VectorXf packed(panels.size());
      for (Index column = 0; column < columns; column += detail::panel_width)
        Matrix::Map(&packed[panels.offset(column)], panels.depth, panels.width(column)) =
            right.middleCols(column, panels.width(column));
      std::vector<Index> offsets;
      for (Index row = 0; row < rows; ++row) offsets.push_back(row * panels.depth);
      Matrix result(rows, panels.padded_columns());
      detail::multiply({{left.data(), offsets, detail::one_run, panels.depth},
                        packed.data(),
                        panels,
                        {0, columns},
                        result.data(),
                        result.cols()});
      CHECK(result.isApprox(left.lazyProduct(right), 1e-5F));
    }
  }
}
