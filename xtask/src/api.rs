//! The listing of every public item, a line each, which a test compares with the committed one.
//!
//! It is read from the source. The `unreachable_pub` lint sees to it that all that says `pub` can
//! be reached from outside. Lines name no file, so moving code changes nothing.
//!
//! What only the workspace's other crates need is `#[doc(hidden)]`, and is not listed. Nor are the
//! methods of such a type. Each re-export of it needs the attribute too.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use quote::{ToTokens, quote};
use syn::{Attribute, Fields, ImplItem, Item, ItemImpl, TraitItem, Visibility};

use crate::{Result, root};

const LISTING: &str = "api/rust.txt";

pub(crate) fn write() -> Result {
    Ok(fs::write(root().join(LISTING), listing()?)?)
}

fn listing() -> Result<String> {
    let mut lines = BTreeSet::new();
    for entry in fs::read_dir(root().join("crates"))? {
        let folder = entry?.path();
        if !folder.join("src/lib.rs").exists() {
            continue;
        }
        let mut items = Vec::new();
        for file in rust_files(&folder.join("src"))? {
            items.extend(syn::parse_file(&fs::read_to_string(file)?)?.items);
        }
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        lines.extend(describe_all(&items).iter().map(|line| format!("{name}: {}\n", tidy(line))));
    }
    Ok(lines.into_iter().collect())
}

fn rust_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(rust_files(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    Ok(files)
}

fn describe_all(items: &[Item]) -> Vec<String> {
    let public_types: Vec<String> = (items.iter())
        .filter_map(|item| match item {
            Item::Struct(it) if is_public(&it.vis, &it.attrs) => Some(it.ident.to_string()),
            Item::Enum(it) if is_public(&it.vis, &it.attrs) => Some(it.ident.to_string()),
            _ => None,
        })
        .collect();
    let hidden_types: Vec<String> = (items.iter())
        .filter_map(|item| match item {
            Item::Struct(it) if is_hidden(&it.attrs) => Some(it.ident.to_string()),
            Item::Enum(it) if is_hidden(&it.attrs) => Some(it.ident.to_string()),
            _ => None,
        })
        .collect();
    (items.iter())
        .filter(|item| !matches!(item, Item::Impl(it) if hidden_types.contains(&text(&it.self_ty))))
        .flat_map(|item| describe(item, &public_types))
        .collect()
}

fn describe(item: &Item, public_types: &[String]) -> Vec<String> {
    match item {
        Item::Fn(it) if is_public(&it.vis, &it.attrs) => vec![text(&it.sig)],
        Item::Mod(it) if is_public(&it.vis, &it.attrs) => vec![format!("mod {}", it.ident)],
        Item::Use(it) if is_public(&it.vis, &it.attrs) => {
            exported_names(&it.tree).iter().map(|name| format!("use {name}")).collect()
        }
        Item::Const(it) if is_public(&it.vis, &it.attrs) => {
            vec![format!("const {}: {}", it.ident, text(&it.ty))]
        }
        Item::Type(it) if is_public(&it.vis, &it.attrs) => {
            vec![format!("type {} = {}", it.ident, text(&it.ty))]
        }
        Item::Struct(it) if is_public(&it.vis, &it.attrs) => {
            let mut lines =
                vec![format!("{}: struct{}{}", it.ident, text(&it.generics), openness(&it.attrs))];
            lines
                .extend(derives(&it.attrs).iter().map(|name| format!("{}: impl {name}", it.ident)));
            lines.extend(fields(&it.ident.to_string(), &it.fields, |vis| is_public(vis, &[])));
            lines
        }
        Item::Enum(it) if is_public(&it.vis, &it.attrs) => {
            let mut lines =
                vec![format!("{}: enum{}{}", it.ident, text(&it.generics), openness(&it.attrs))];
            lines
                .extend(derives(&it.attrs).iter().map(|name| format!("{}: impl {name}", it.ident)));
            for variant in it.variants.iter().filter(|it| !is_hidden(&it.attrs)) {
                let name = format!("{}::{}", it.ident, variant.ident);
                lines.extend(fields(&name, &variant.fields, |_| true));
                lines.push(name + openness(&variant.attrs));
            }
            lines
        }
        Item::Trait(it) if is_public(&it.vis, &it.attrs) => {
            let methods = it.items.iter().filter_map(|item| match item {
                TraitItem::Fn(method) if !is_hidden(&method.attrs) => {
                    let kind = if method.default.is_some() { "provided" } else { "required" };
                    Some(format!("{}: {kind} {}", it.ident, text(&method.sig)))
                }
                _ => None,
            });
            methods.chain([format!("{}: trait: {}", it.ident, text(&it.supertraits))]).collect()
        }
        Item::Impl(it) => describe_impl(it, public_types),
        _ => Vec::new(),
    }
}

fn describe_impl(block: &ItemImpl, public_types: &[String]) -> Vec<String> {
    let owner = text(&block.self_ty);
    if let Some((_, path, _)) = &block.trait_ {
        let is_listed = public_types.iter().any(|name| owner.split(' ').next() == Some(name));
        let name = path.segments.last().filter(|_| is_listed && !is_hidden(&block.attrs));
        return name.map(|name| format!("{owner}: impl {}", text(name))).into_iter().collect();
    }
    let member = |item: &ImplItem| match item {
        ImplItem::Fn(it) if is_public(&it.vis, &it.attrs) => Some(text(&it.sig)),
        ImplItem::Const(it) if is_public(&it.vis, &it.attrs) => {
            Some(format!("const {}: {}", it.ident, text(&it.ty)))
        }
        _ => None,
    };
    block.items.iter().filter_map(member).map(|member| format!("{owner}: {member}")).collect()
}

fn fields(owner: &str, fields: &Fields, is_shown: fn(&Visibility) -> bool) -> Vec<String> {
    let shown = fields.members().zip(fields).filter(|(_, field)| is_shown(&field.vis));
    shown.map(|(name, field)| format!("{owner}.{}: {}", text(&name), text(&field.ty))).collect()
}

fn exported_names(tree: &syn::UseTree) -> Vec<String> {
    match tree {
        syn::UseTree::Path(path) if matches!(*path.tree, syn::UseTree::Glob(_)) => vec![text(path)],
        syn::UseTree::Path(path) => exported_names(&path.tree),
        syn::UseTree::Group(group) => group.items.iter().flat_map(exported_names).collect(),
        other => vec![text(other)],
    }
}

fn is_public(visibility: &Visibility, attributes: &[Attribute]) -> bool {
    matches!(visibility, Visibility::Public(_)) && !is_hidden(attributes)
}

fn is_hidden(attributes: &[Attribute]) -> bool {
    let hidden = [quote!(#[doc(hidden)]), quote!(#[cfg(fuzzing)])].map(|it| it.to_string());
    attributes.iter().any(|it| hidden.contains(&text(it)))
}

fn openness(attributes: &[Attribute]) -> &'static str {
    let can_grow = attributes.iter().any(|it| it.path().is_ident("non_exhaustive"));
    if can_grow { ", non-exhaustive" } else { "" }
}

fn derives(attributes: &[Attribute]) -> Vec<String> {
    let mut names = Vec::new();
    for attribute in attributes.iter().filter(|it| it.path().is_ident("derive")) {
        let _ = attribute.parse_nested_meta(|derived| {
            names.extend(derived.path.segments.last().map(text));
            Ok(())
        });
    }
    names
}

fn text(tokens: &impl ToTokens) -> String {
    tokens.to_token_stream().to_string()
}

/// Tokens print with a space between each two. This takes out those that Rust code would not have.
fn tidy(line: &str) -> String {
    let spacing = [
        (" :: ", "::"),
        (" : ", ": "),
        (" ,", ","),
        (",)", ")"),
        (" (", "("),
        ("->(", "-> ("),
        (":(", ": ("),
        (",(", ", ("),
        (" <(", "<("),
        ("=(", "= ("),
        (" < ", "<"),
        ("< ", "<"),
        (" >", ">"),
        ("& ", "&"),
        ("(mut ", "("),
        (", mut ", ", "),
    ];
    spacing.iter().fold(line.to_owned(), |line, (from, to)| line.replace(from, to))
}

#[test]
fn the_public_items_are_those_of_the_committed_listing() {
    let (committed, present) =
        (fs::read_to_string(root().join(LISTING)).unwrap(), listing().unwrap());
    let only_in = |one: &str, other: &str| -> Vec<String> {
        let other: BTreeSet<&str> = other.lines().collect();
        one.lines().filter(|line| !other.contains(line)).map(String::from).collect()
    };
    assert_eq!(
        only_in(&committed, &present),
        [""; 0],
        "these are gone or changed, which breaks users"
    );
    assert_eq!(
        only_in(&present, &committed),
        [""; 0],
        "these are new; `cargo xtask api` lists them"
    );
}
