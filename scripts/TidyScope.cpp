// A plugin that keeps clang-tidy to the project's own declarations. Otherwise the first check that
// asks for a node's parent walks all of MLIR's headers, which takes six times as long as the rest.

#include "clang/AST/ASTConsumer.h"
#include "clang/AST/ASTContext.h"
#include "clang/Basic/SourceManager.h"
#include "clang/Frontend/FrontendPluginRegistry.h"

using namespace clang;

namespace {

class Scope : public ASTConsumer {
  bool HandleTopLevelDecl(DeclGroupRef group) override {
    for (Decl *declaration : group)
      if (!declaration->getASTContext().getSourceManager().isInSystemHeader(
              declaration->getLocation()))
        own.push_back(declaration);
    return true;
  }

  void HandleTranslationUnit(ASTContext &context) override { context.setTraversalScope(own); }

  std::vector<Decl *> own;
};

class Plugin : public PluginASTAction {
  std::unique_ptr<ASTConsumer> CreateASTConsumer(CompilerInstance &, StringRef) override {
    return std::make_unique<Scope>();
  }

  bool ParseArgs(const CompilerInstance &, const std::vector<std::string> &) override {
    return true;
  }

  ActionType getActionType() override { return AddBeforeMainAction; }
};

const FrontendPluginRegistry::Add<Plugin> kRegistration("kiln-tidy-scope", "");

} // namespace
