#pragma once

#include <cudnn.h>

#include <algorithm>
#include <map>
#include <memory>
#include <vector>

#include "plan/cache/record.hpp"

namespace opweave::emulation {

/// The attributes that a backend descriptor was given.
struct Description {
  using Attribute = cudnnBackendAttributeName_t;
  using Parts = std::vector<std::shared_ptr<const Description>>;

  bool has(Attribute name) const { return values.contains(name) || parts.contains(name); }
  const Description& part(Attribute name) const { return *parts.at(name).front(); }

  template <class T = std::int64_t>
  std::vector<T> list(Attribute name) const {
    const std::string& bytes = values.at(name);
    std::vector<T> result(bytes.size() / sizeof(T));
    std::copy_n(bytes.data(), result.size() * sizeof(T), reinterpret_cast<char*>(result.data()));
    return result;
  }
  template <class T = std::int64_t>
  T get(Attribute name) const {
    return list<T>(name).at(0);
  }
  bool is(Attribute name) const { return has(name) && get<char>(name) != 0; }
  /// An f32 or an f64.
  double real(Attribute name, double otherwise) const {
    if (!has(name)) return otherwise;
    return values.at(name).size() == sizeof(float) ? get<float>(name) : get<double>(name);
  }

  void write(ByteWriter& writer) const {
    writer.number(values.size());
    for (const auto& [name, bytes] : values) {
      writer.number(name);
      writer.string(bytes);
    }
    writer.number(parts.size());
    for (const auto& [name, list] : parts) {
      writer.number(name);
      writer.number(list.size());
      for (const auto& one : list) one->write(writer);
    }
  }

  static std::shared_ptr<Description> read(ByteReader& reader) {
    auto result = std::make_shared<Description>();
    for (auto left = reader.number(); left > 0; --left) {
      std::string& bytes = result->values[static_cast<Attribute>(reader.number())];
      bytes = reader.string();
    }
    for (auto left = reader.number(); left > 0; --left) {
      Parts& list = result->parts[static_cast<Attribute>(reader.number())];
      list.resize(reader.number());
      for (auto& one : list) one = read(reader);
    }
    return result;
  }

  std::map<Attribute, std::string> values;
  std::map<Attribute, Parts> parts;
};

}  // namespace opweave::emulation
