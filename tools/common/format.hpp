// From an element type and a layout named at run time to the template arguments that operators take.
#pragma once

#include <string_view>

#include "winopool/detail/element.hpp"
#include "winopool/view.hpp"

namespace wp = winopool;

namespace tools {

/// Returns `function.operator()<T>()` for the T that `dtype` names: "f32", "f16" or "bf16".
template <class Function>
auto with_element(std::string_view dtype, const Function& function) {
  if (dtype == wp::element_name<wp::f16>) return function.template operator()<wp::f16>();
  if (dtype == wp::element_name<wp::bf16>) return function.template operator()<wp::bf16>();
  return function.template operator()<float>();
}

/// Returns `function.operator()<T, L>()`, where `layout` is "nchw" or "nhwc".
template <class Function>
auto with_format(std::string_view dtype, std::string_view layout, const Function& function) {
  return with_element(dtype, [&]<class T>() {
    return layout == "nhwc" ? function.template operator()<T, wp::nhwc>()
                            : function.template operator()<T, wp::nchw>();
  });
}

}  // namespace tools
