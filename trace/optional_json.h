// Teaches nlohmann::json that what was not measured is null. Include it in place of json.hpp.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

template <class Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  template <class Json>
  static void to_json(Json& json, const std::optional<Value>& value) {
    json = value ? Json(*value) : Json();
  }

  template <class Json>
  static void from_json(const Json& json, std::optional<Value>& value) {
    value = json.is_null() ? std::nullopt : std::optional(json.template get<Value>());
  }
};
