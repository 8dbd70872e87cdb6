#pragma once

#include "kernels/common/jobs/items.hpp"

namespace opweave::kernels {

template <class T>
struct CornerBox {
  OW_HOST_DEVICE T area() const { return (x2 - x1) * (y2 - y1); }

  OW_HOST_DEVICE bool overlaps(const CornerBox& other, T threshold) const {
    const T width = (x2 < other.x2 ? x2 : other.x2) - (x1 > other.x1 ? x1 : other.x1);
    const T height = (y2 < other.y2 ? y2 : other.y2) - (y1 > other.y1 ? y1 : other.y1);
    // Most pairs are apart on one axis or the other, so one branch on both is easy to predict.
    if (!((width < height ? width : height) > 0)) return false;
    return width * height / (area() + other.area() - (width * height)) > threshold;
  }

  T x1, y1, x2, y2;
};

/// A team takes one list of scores. It goes through the boxes from the highest score down, and its
/// threads share the comparisons of each with those that have been kept.
template <class T>
struct SuppressBoxes {
  static constexpr int kMostAxes = 8;

  template <class Team>
  OW_HOST_DEVICE void operator()(std::int64_t list, const Team& team) const {
    const T* own_boxes = boxes;
    std::int64_t rest = list;
    for (int axis = axes - 1; axis >= 0; rest /= sizes[axis--])
      own_boxes += rest % sizes[axis] * box_strides[axis];
    CornerBox<T>* const kept = kept_boxes + (list * most);
    std::int64_t count = 0;
    for (std::int64_t rank = 0; rank < length && count < most; ++rank) {
      const std::int64_t i = order[(list * length) + rank];
      if (has_score_threshold && scores[(list * length) + i] <= score_threshold) break;
      const T* const corners = own_boxes + (4 * i);
      const CornerBox<T> box{corners[0], corners[1], corners[2], corners[3]};
      bool overlaps = false;
      for (std::int64_t k = team.rank(); k < count && !overlaps; k += team.size())
        overlaps = kept[k].overlaps(box, iou_threshold);
      if (team.any(overlaps)) continue;
      // The thread that writes a kept box is the only one to read it.
      if (count % team.size() == team.rank()) {
        kept[count] = box;
        result[(list * most) + count] = i;
      }
      ++count;
    }
    for (std::int64_t k = count + team.rank(); k < most; k += team.size())
      result[(list * most) + k] = -1;
  }

  std::int64_t length;
  std::int64_t most;
  T iou_threshold;
  bool has_score_threshold;
  T score_threshold;
  /// The axes along which the lists lie, and how each moves the boxes.
  int axes;
  std::int64_t sizes[kMostAxes] = {};
  std::int64_t box_strides[kMostAxes] = {};
  const T* boxes = nullptr;
  const T* scores = nullptr;
  const std::int64_t* order = nullptr;
  CornerBox<T>* kept_boxes = nullptr;
  std::int64_t* result = nullptr;
};

}  // namespace opweave::kernels
