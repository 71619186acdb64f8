//! The `#[tool]` attribute; use it through `crab-sdk`.
//!
//! Each tool becomes an export of its own, with its own WIT world, and the worlds are merged when the component is
//! made. So a service needs no list of its tools, and the host can read them without running anything.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Error, FnArg, Ident, ItemFn, Pat, Type, ext::IdentExt};

/// Makes a function a tool of the service.
///
/// Its parameters are read from the call's JSON object by name, and an `Option` may be left out. It returns anything
/// that serialises, or a `Result` of that whose error can be displayed.
#[proc_macro_attribute]
pub fn tool(options: proc_macro::TokenStream, function: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let function = syn::parse_macro_input!(function as ItemFn);
    let export = export(options.into(), &function).unwrap_or_else(Error::into_compile_error);
    quote! {
        #[cfg_attr(not(target_arch = "wasm32"), allow(dead_code))]
        #function
        #export
    }
    .into()
}

fn export(options: TokenStream, function: &ItemFn) -> syn::Result<TokenStream> {
    let signature = &function.sig;
    if !options.is_empty() {
        return Err(Error::new_spanned(options, "#[tool] takes no options; budgets and `internal` go in crab.toml"));
    }
    if signature.asyncness.is_some() || !signature.generics.params.is_empty() {
        return Err(Error::new_spanned(signature, "a tool cannot be async or generic"));
    }
    let tool = &signature.ident;
    let name = export_name(tool)?;
    let (names, types): (Vec<_>, Vec<_>) = signature.inputs.iter().map(parameter).collect::<syn::Result<_>>()?;
    // The prefix keeps a tool named after a keyword of WIT or Rust legal in both.
    let module = format_ident!("tool_{}", tool.unraw());
    let world = format!(
        "package crab:tool-{name};
         world tool {{ export tool-{name}: interface {{ call: func(args: string) -> result<string, string>; }} }}"
    );
    Ok(quote! {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            #[derive(::crab_sdk::export::serde::Deserialize)]
            #[serde(crate = "::crab_sdk::export::serde", deny_unknown_fields)]
            struct CrabArguments { #(#names: #types),* }

            mod crab_bindings {
                ::crab_sdk::export::wit_bindgen::generate!({
                    inline: #world,
                    path: [],
                    runtime_path: "::crab_sdk::export::wit_bindgen::rt",
                });
                pub struct Tool;
                export!(Tool);
            }

            impl crab_bindings::exports::#module::Guest for crab_bindings::Tool {
                fn call(args: ::std::string::String) -> ::crab_sdk::export::Reply {
                    #[allow(unused_imports)]
                    use ::crab_sdk::export::Infallible as _;
                    ::crab_sdk::export::run(args, |_args: CrabArguments| {
                        ::crab_sdk::export::Returned(#tool(#(_args.#names),*)).reply()
                    })
                }
            }
        };
    })
}

/// The tool's name as WIT spells it.
fn export_name(tool: &Ident) -> syn::Result<String> {
    let name = tool.unraw().to_string();
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit());
    if name.split('_').all(is_word) {
        Ok(name.replace('_', "-"))
    } else {
        Err(Error::new_spanned(tool, "a tool's name is lower-case ASCII words joined by single underscores"))
    }
}

fn parameter(input: &FnArg) -> syn::Result<(&Ident, &Type)> {
    let FnArg::Typed(input) = input else {
        return Err(Error::new_spanned(input, "a tool is a free function, not a method"));
    };
    match (&*input.pat, &*input.ty) {
        (_, Type::Reference(_)) => Err(Error::new_spanned(&input.ty, "a tool owns its arguments: use String or Vec")),
        (Pat::Ident(pattern), kind) => Ok((&pattern.ident, kind)),
        (pattern, _) => Err(Error::new_spanned(pattern, "give this parameter a plain name: it is the JSON key")),
    }
}
