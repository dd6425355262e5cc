// For flags that LLVM's parser does not serve well.
#pragma once

#include "lib/Support/CommandLine.h"

#include "llvm/ADT/StringExtras.h"

namespace kiln {

/// The values of `--flag VALUE` and `--flag=VALUE`, for a flag that must act before parsing.
inline std::vector<std::string> valuesOfFlag(llvm::ArrayRef<char *> arguments,
                                             llvm::StringRef flag) {
  std::vector<std::string> values;
  for (size_t index = 1; index < arguments.size(); ++index) {
    auto [name, value] = llvm::StringRef(arguments[index]).split('=');
    if (!name.starts_with("-") || name.ltrim('-') != flag)
      continue;
    if (name != arguments[index])
      values.push_back(value.str());
    else if (index + 1 < arguments.size())
      values.emplace_back(arguments[++index]);
  }
  return values;
}

/// Reads an enum's names in any case, and answers a wrong one with the right ones.
template <typename Enum>
struct ChoiceParser : llvm::cl::parser<Enum> {
  using llvm::cl::parser<Enum>::parser;

  bool parse(llvm::cl::Option &option, llvm::StringRef, llvm::StringRef typed, Enum &value) {
    std::vector<std::string> names, described;
    for (const auto &choice : this->Values) {
      if (choice.Name.equals_insensitive(typed.trim())) {
        value = choice.V.getValue();
        return false;
      }
      names.push_back(choice.Name.str());
      // So `gpu` leads to `cuda`, though `cpu` is spelt more like it.
      if (llvm::any_of(llvm::split(choice.HelpStr, ' '),
                       [&](llvm::StringRef word) { return word.equals_insensitive(typed); }))
        described.push_back(choice.Name.str());
    }
    std::string hint =
        described.size() == 1 ? didYouMean(described[0], described) : didYouMean(typed, names);
    return option.error("'" + typed + "' is not one of " + llvm::join(names, ", ") + hint);
  }
};

template <typename Enum>
using Choice = llvm::cl::opt<Enum, false, ChoiceParser<Enum>>;

} // namespace kiln
