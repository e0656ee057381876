use crate::pages::{PAGES, Page, page};
use crate::{assert_none, root};

fn links(page: &Page) -> impl Iterator<Item = &str> {
    page.prose.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|link| !link.contains("://"))
}

/// As GitHub names them.
fn anchors(page: &Page) -> Vec<String> {
    let headings = page.prose.lines().filter(|line| line.starts_with('#')).map(|it| it.trim_start_matches('#').trim());
    let kept = |c: &char| c.is_alphanumeric() || "-_".contains(*c);
    headings.map(|heading| heading.to_lowercase().replace(' ', "-").chars().filter(kept).collect()).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let leads_somewhere = |from: &Page, link: &str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let own = root().join(&from.path);
        let Ok(target) = (if file.is_empty() { own } else { own.with_file_name(file) }).canonicalize() else {
            return false;
        };
        let page = PAGES.iter().find(|page| root().join(&page.path).canonicalize().unwrap() == target);
        anchor.is_empty() || page.is_some_and(|page| anchors(page).iter().any(|own| own == anchor))
    };
    assert_none(PAGES.iter().flat_map(|page| {
        links(page).filter(move |link| !leads_somewhere(page, link)).map(move |link| format!("{}: {link}", page.path))
    }));
}

#[test]
fn every_path_of_the_repository_exists() {
    let is_ours = |path: &&str| {
        let top = path.split_once('/').map(|(top, _)| top).filter(|top| !["", ".", "..", "target"].contains(top));
        top.is_some_and(|top| root().join(top).is_dir()) && !path.contains([' ', '*', '{', '<'])
    };
    assert_none(PAGES.iter().flat_map(|page| {
        let missing = page.spans().filter(is_ours).filter(|path| !root().join(path).exists());
        missing.map(|path| format!("{}: {path}", page.path))
    }));
}

#[test]
fn the_readme_leads_to_every_page() {
    let unlinked = PAGES[1..].iter().filter(|it| !links(page("README.md")).any(|link| link == it.path));
    assert_none(unlinked.map(|page| page.path.clone()));
}
