#include "collector/inject/mpi/symbols.h"

#include <link.h>

#include <algorithm>
#include <array>
#include <new>
#include <span>
#include <string_view>

namespace dprof::inject::mpi {
namespace {

constexpr std::uintptr_t kPageMask = 4095;

/// The segment of a loaded object that holds an address.
struct Place {
  int object = 0;  ///< In the order of loading. The number of objects, if none holds it.
  const char* path = nullptr;
  std::uintptr_t first = 0;
  std::uintptr_t last = 0;
};

/// Code that was generated at run time has its page for a segment.
Place place_of(const void* address) {
  const auto wanted = reinterpret_cast<std::uintptr_t>(address);
  Place found{.first = wanted & ~kPageMask, .last = wanted | kPageMask};
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* data) {
        auto& place = *static_cast<Place*>(data);
        for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
          const std::uintptr_t first = object->dlpi_addr + segment.p_vaddr;
          const std::uintptr_t last = first + segment.p_memsz - 1;
          if (segment.p_type == PT_LOAD && first <= place.last && place.first <= last) {
            place = {place.object, object->dlpi_name, first, last};
            return 1;
          }
        }
        ++place.object;
        return 0;
      },
      &found);
  return found;
}

constinit int objects_at_start = 0;

[[gnu::constructor]] void count_objects() {
  objects_at_start = place_of(nullptr).object;
}

bool is_ours(const void* symbol) {
  return object_holding(symbol).dli_fbase ==
         object_holding(reinterpret_cast<void*>(&find_next)).dli_fbase;
}

/// Looks in an object and in those that it needs, but not in the global scope.
void* find_in_scope_of(const char* path, const char* name) {
  void* object = path != nullptr && *path != '\0' ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (object == nullptr) {
    return nullptr;
  }
  void* symbol = dlsym(object, name);
  dlclose(object);
  return symbol != nullptr && !is_ours(symbol) ? symbol : nullptr;
}

/// So that the address stays valid.
void* kept_loaded(void* symbol) {
  if (symbol != nullptr) {
    dlopen(object_holding(symbol).dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  }
  return symbol;
}

/// The name of the n-th loaded object. It is fetched alone, since dlopen must not be called from
/// within the iteration.
const char* loaded_object(int index) {
  struct Search {
    int to_skip;
    const char* name;
  } search{index, nullptr};
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* data) {
        auto& wanted = *static_cast<Search*>(data);
        wanted.name = wanted.to_skip-- == 0 ? object->dlpi_name : nullptr;
        return wanted.name != nullptr ? 1 : 0;
      },
      &search);
  return search.name;
}

void* find_in_loaded_objects(const char* name, bool real_mpi_only) {
  for (int index = 0; const char* path = loaded_object(index); ++index) {
    void* symbol = find_in_scope_of(path, name);
    if (symbol != nullptr &&
        (!real_mpi_only || find_in_scope_of(path, kIdentitySymbol) != nullptr)) {
      return kept_loaded(symbol);
    }
  }
  return nullptr;
}

std::uint64_t count_unloads() {
  std::uint64_t unloads = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* data) {
        *static_cast<std::uint64_t*>(data) = object->dlpi_subs;
        return 1;
      },
      &unloads);
  return unloads;
}

Target target_at(void* function) {
  return {function, find_in_scope_of(object_holding(function).dli_fname, kIdentitySymbol)};
}

/// The loader binds an object to the global scope as it then is, and after that to its own.
/// MPI_Init can make its library global later, so a caller with stubs of its own always keeps them.
Target target_for(const char* name, void* global, const Place& caller) {
  const Target own = target_at(find_in_scope_of(caller.path, name));
  const bool was_global = global != nullptr && place_of(global).object < caller.object;
  const bool keeps_own = own.function != nullptr && (own.identity == nullptr || !was_global);
  return keeps_own ? own : target_at(find_next(name));
}

}  // namespace

Dl_info object_holding(const void* address) {
  Dl_info object{};
  dladdr(address, &object);
  return object;
}

void* find_next(const char* name) {
  void* symbol = dlsym(RTLD_NEXT, name);
  if (symbol == nullptr) {
    // Serial builds of solvers carry stubs of a few MPI functions, which a real MPI must outrank.
    symbol = find_in_loaded_objects(name, true);
    symbol = symbol != nullptr ? symbol : find_in_loaded_objects(name, false);
    dlerror();
  }
  return symbol;
}

bool is_in_fortran_binding(const void* address) {
  const char* path = object_holding(address).dli_fname;
  const std::string_view file = path != nullptr ? path : "";
  return std::ranges::any_of(std::array{"mpi_mpifh", "mpi_usempi", "mpifort", "mpichfort"},
                             [file](const char* part) { return file.find(part) != file.npos; });
}

Target Routes::find(const char* name, const void* caller) {
  const auto address = reinterpret_cast<std::uintptr_t>(caller);
  for (const Route* route = newest_.load(); route != nullptr; route = route->older) {
    if (route->first <= address && address <= route->last) {
      if (!route->unloads || route->unloads == count_unloads()) {
        return route->target;
      }
      break;
    }
  }
  void* global = dlsym(RTLD_NEXT, name);
  Route route{.last = UINTPTR_MAX, .older = newest_.load()};
  if (global != nullptr && place_of(global).object < objects_at_start) {
    route.target = {global, dlsym(RTLD_NEXT, kIdentitySymbol)};
  } else {
    const Place place = place_of(caller);
    route = {place.first, place.last, target_for(name, global, place), count_unloads(),
             route.older};
  }
  // The application must not find our failures in its dlerror().
  dlerror();
  if (Route* added = route.target.function != nullptr ? new (std::nothrow) Route(route) : nullptr) {
    while (!newest_.compare_exchange_weak(added->older, added)) {
    }
  }
  return route.target;
}

}  // namespace dprof::inject::mpi
